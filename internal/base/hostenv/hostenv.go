// Package hostenv chooses which of a user's environment variables a run may record and give to
// its commands. It is an allow-list, so an unknown variable cannot leak a secret.
package hostenv

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

var allowed = slices.Concat(ProxyVariables(), CertificateVariables(), []string{CertificateDirVariable}, strings.Fields(`
	PATH HOME USER LOGNAME LANG LC_ALL LC_CTYPE TZ
	GOROOT GOPATH GOMODCACHE GOFLAGS GOTOOLCHAIN GOPRIVATE GONOSUMDB CGO_ENABLED
	CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN
	PYENV_ROOT PYENV_VERSION VIRTUAL_ENV CONDA_PREFIX
	NVM_DIR VOLTA_HOME JAVA_HOME`))

// credentials finds a user name or password in a URL.
var credentials = regexp.MustCompile(`(://|^)[^/\n]*[^/\n]@`)

func hasCredentials(value string) bool {
	return strings.Contains(value, ":") && credentials.MatchString(value)
}

var login = regexp.MustCompile(`://[^/\s,|]*@`)

// withoutLogins keeps the addresses of mirrors. If one were left out, a private package would be asked of the public registry.
func withoutLogins(value string) string { return login.ReplaceAllString(value, "://") }

// UmaskVariable holds the user's umask in octal, for commands to get.
const UmaskVariable = "BELAY_UMASK"

// umask can be read only by setting it, which is safe before anything else runs.
var umask = func() int {
	mask := syscall.Umask(0)
	syscall.Umask(mask)
	return mask
}()

// Env is a list of NAME=value, in which a later variable wins.
type Env []string

// Capture returns the allowed variables of this process, and what the settings files of
// package managers say. It leaves out any whose value holds credentials.
func Capture() (env Env) {
	for _, variable := range append(fromSettingsFiles(), os.Environ()...) {
		name, value, _ := strings.Cut(variable, "=")
		if mirrorVariable.MatchString(variable) {
			value = withoutLogins(value)
		}
		if value == "" || hasCredentials(value) || !slices.Contains(allowed, name) && !mirrorVariable.MatchString(variable) {
			continue
		}
		if slices.Contains(CertificateVariables(), name) {
			value, _ = filepath.Abs(value) // it fails only without a current directory
		}
		env = append(env, name+"="+value)
	}
	return append(env, fmt.Sprintf("%s=%03o", UmaskVariable, umask))
}

// Basic returns the variables of this process that any program needs: PATH,
// HOME, the locale and the directory for temporary files.
func Basic() Env {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return !basic.MatchString(variable) })
}

var basic = regexp.MustCompile(`^(PATH|HOME|USER|LOGNAME|LANG|LANGUAGE|LC_[A-Z]+|TZ|TMPDIR|TMP|TEMP)=`)

// Named returns those of the named variables that this process has.
func Named(names []string) (env Env) {
	for _, name := range names {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Of returns the variables in a map, in order.
func Of(variables map[string]string) (env Env) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	return env
}

// Get returns a variable's value, or "".
func (e Env) Get(name string) string {
	for _, variable := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// portable matches the variables that mean the same on every machine.
var portable = regexp.MustCompile(`^(TZ|GOFLAGS|GOTOOLCHAIN|GOPRIVATE|GONOSUMDB|CGO_ENABLED|GIT_(AUTHOR|COMMITTER)_\w+|` + UmaskVariable + `)=`)

// Portable returns the variables that name no path, locale or proxy of this machine's.
func (e Env) Portable() Env {
	return slices.DeleteFunc(slices.Clone(e), func(variable string) bool {
		return !portable.MatchString(variable) && !mirrorVariable.MatchString(variable)
	})
}
