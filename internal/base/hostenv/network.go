package hostenv

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/text"
)

// CertificateDirVariable names directories of trusted certificates.
const CertificateDirVariable = "SSL_CERT_DIR"

// NPMVariable holds the lines of the user's .npmrc that name registries.
const NPMVariable = "BELAY_NPM_REGISTRIES"

// CertificateVariables returns the variables that each name a file of trusted certificates to some programs.
func CertificateVariables() []string {
	return strings.Fields(`
		SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS NPM_CONFIG_CAFILE DENO_CERT REQUESTS_CA_BUNDLE PIP_CERT
		CARGO_HTTP_CAINFO AWS_CA_BUNDLE GRPC_DEFAULT_SSL_ROOTS_FILE_PATH NIX_SSL_CERT_FILE HEX_CACERTS_PATH`)
}

// ProxyVariables returns the variables that say which proxy to use.
func ProxyVariables() []string {
	return strings.Fields(`HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy`)
}

// mirrorVariable matches the variables that send a package manager to other registries.
var mirrorVariable = regexp.MustCompile(`(?i)^(` + NPMVariable + `|GOPROXY|GOSUMDB|NPM_CONFIG_(@[^:=]+:)?REGISTRY|(COREPACK_NPM|YARN)_REGISTRY|YARN_NPM_REGISTRY_SERVER|` +
	`(PIP|UV)_(EXTRA_)?INDEX_URL|UV_(DEFAULT_)?INDEX|CARGO_REGISTRIES_\w+_INDEX|RUSTUP_DIST_SERVER|CONDA_CHANNEL_ALIAS)=`)

// Mirrors returns the values of the variables that name registries.
func (e Env) Mirrors() (values []string) {
	for _, variable := range e {
		if name, _, _ := strings.Cut(variable, "="); mirrorVariable.MatchString(variable) {
			values = append(values, e.Get(name))
		}
	}
	return values
}

// Without returns the variables that have none of the names.
func (e Env) Without(names ...string) Env {
	return slices.DeleteFunc(slices.Clone(e), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(names, name)
	})
}

// ProxyLogins returns those of this process's proxy variables that hold credentials, which no run records.
func ProxyLogins() Env {
	return slices.DeleteFunc(Named(ProxyVariables()), func(variable string) bool {
		_, value, _ := strings.Cut(variable, "=")
		return !hasCredentials(value)
	})
}

var (
	npmSetting = regexp.MustCompile(`(?m)^[ \t]*((?:@[^:=\s]+:)?registry|cafile)[ \t]*=[ \t]*["']?([^"'\s]+)`)
	pipSetting = regexp.MustCompile(`(?im)^((?:extra[-_])?index[-_]url|cert)[ \t]*[=:]((?:.*)(?:\n[ \t]+\S.*)*)`)
)

// fromSettingsFiles returns as variables what the user has told Go, npm and pip in their files. The
// files themselves stay out of a run, since they hold tokens too.
func fromSettingsFiles() (env Env) {
	read := func(path ...string) string {
		content, _ := os.ReadFile(filepath.Join(path...)) // most users have none
		return text.Decode(content)
	}
	home, _ := os.UserHomeDir()
	config, _ := os.UserConfigDir()
	env = strings.Split(read(config, "go", "env"), "\n")
	var registries []string
	for _, found := range npmSetting.FindAllStringSubmatch(read(cmp.Or(os.Getenv("NPM_CONFIG_USERCONFIG"), filepath.Join(home, ".npmrc"))), -1) {
		if found[1] == "cafile" {
			env = append(env, "NPM_CONFIG_CAFILE="+found[2])
		} else if address := withoutLogins(found[2]); !hasCredentials(address) {
			registries = append(registries, found[1]+"="+address)
		}
	}
	env = append(env, NPMVariable+"="+strings.Join(registries, "\n"))
	for _, file := range []string{read("/etc/pip.conf"), read(home, ".pip", "pip.conf"), read(config, "pip", "pip.conf"), read(os.Getenv("PIP_CONFIG_FILE"))} {
		for _, found := range pipSetting.FindAllStringSubmatch(file, -1) {
			env = append(env, "PIP_"+strings.ToUpper(strings.ReplaceAll(found[1], "-", "_"))+"="+strings.Join(strings.Fields(found[2]), " "))
		}
	}
	return env
}
