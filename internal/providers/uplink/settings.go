package uplink

import (
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
)

const (
	// CertificateFile holds the authorities that commands trust, if they have the network.
	CertificateFile = "/etc/belay/certificates.pem"
	// SystemBundle is where most systems keep theirs.
	SystemBundle = "/etc/ssl/certs/ca-certificates.crt"
)

// Settings returns the files, by path, and the variables with which commands use an uplink.
// They trust the authorities in their image's bundle too, which may be empty.
func Settings(spec belay.WorkspaceSpec, env hostenv.Env, imagesBundle string) (files map[string]string, _ hostenv.Env, _ error) {
	files = map[string]string{"/etc/resolv.conf": "nameserver " + nameServer.Addr().String() + "\n"}
	// The proxy does what the user's settings say, and the files that they name are not in view.
	env = env.Without(slices.Concat(hostenv.ProxyVariables(), hostenv.CertificateVariables(), []string{hostenv.CertificateDirVariable})...)
	if settings := env.Get(hostenv.NPMVariable); settings != "" {
		files["/etc/belay/npmrc"], env = settings+"\n", append(env, "NPM_CONFIG_GLOBALCONFIG=/etc/belay/npmrc") // which a project's own settings beat
	}
	if !spec.Network || spec.Proxy == nil {
		return files, env, nil
	}
	bundle, err := spec.Proxy.Certificates()
	files[CertificateFile] = string(bundle) + imagesBundle
	for _, variable := range hostenv.CertificateVariables() {
		env = append(env, variable+"="+CertificateFile)
	}
	return files, env, err
}
