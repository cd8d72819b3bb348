package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/home"
)

// ErrServerDown means that a home has no server that is ready.
var ErrServerDown = errors.New("the server is not running; start it with `belay server start`")

// Connect connects to a cluster's Temporal, by its standard settings. Outside one
// it connects to the home's server, and follows that to whatever port it has after a restart.
func Connect(ctx context.Context, dir home.Dir, log *zap.Logger) (client.Client, error) {
	if dir.InCluster() {
		options, err := envconfig.LoadDefaultClientOptions()
		if err != nil {
			return nil, belay.Invalid("read Temporal's settings: %w", err)
		}
		return open(ctx, options, log)
	}
	if _, state := dir.Server(); state != home.Ready {
		return nil, ErrServerDown
	}
	return Dial(ctx, dir, "passthrough:///belay", log,
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			server, state := dir.Server()
			if state != home.Ready {
				return nil, ErrServerDown
			}
			return new(net.Dialer).DialContext(ctx, "tcp", server.Temporal)
		}))
}

// Dial connects to a home's server at address, even one that is not yet ready.
func Dial(ctx context.Context, dir home.Dir, address string, log *zap.Logger, options ...grpc.DialOption) (client.Client, error) {
	mutual, err := dir.Credential().TLS()
	if err != nil {
		return nil, err
	}
	return open(ctx, client.Options{HostPort: address, Namespace: home.Namespace, ConnectionOptions: client.ConnectionOptions{TLS: mutual, DialOptions: options}}, log)
}

func open(ctx context.Context, options client.Options, log *zap.Logger) (client.Client, error) {
	// By default, a server that was down for a while is not tried again for a long time.
	soon := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}, MinConnectTimeout: 20 * time.Second}
	options.ConnectionOptions.DialOptions = append(options.ConnectionOptions.DialOptions, grpc.WithConnectParams(soon))
	options.Logger = logger{log.Sugar()}
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("connect to Temporal: %w", err)
	}
	return c, nil
}

// OpenWarning is for a cluster whose Temporal has answered although [HasNoCredential].
const OpenWarning = "WARNING: Temporal asks for no credential. Whoever can reach it, an unconfined agent too, " +
	"can read every task and approve any request. Give it mutual TLS or an API key"

// HasNoCredential reports whether this process shows a cluster's Temporal neither a certificate nor a key.
func HasNoCredential(dir home.Dir) bool {
	profile, _ := envconfig.LoadClientConfigProfile(envconfig.LoadClientConfigProfileOptions{}) // Connect reports bad settings
	hasCertificate := profile.TLS != nil && (profile.TLS.ClientCertPath != "" || len(profile.TLS.ClientCertData) > 0)
	return dir.InCluster() && profile.APIKey == "" && !hasCertificate && profile.GRPCMeta["authorization"] == ""
}

// Namespace returns the one that [Connect] uses.
func Namespace(dir home.Dir) string {
	if !dir.InCluster() {
		return home.Namespace
	}
	options, _ := envconfig.LoadDefaultClientOptions() // Connect reports bad settings
	return cmp.Or(options.Namespace, client.DefaultNamespace)
}

// logger gives the SDK's log to zap.
type logger struct{ zap *zap.SugaredLogger }

func (l logger) Debug(msg string, keyvals ...any) { l.zap.Debugw(msg, keyvals...) }
func (l logger) Info(msg string, keyvals ...any)  { l.zap.Infow(msg, keyvals...) }
func (l logger) Warn(msg string, keyvals ...any)  { l.zap.Warnw(msg, keyvals...) }
func (l logger) Error(msg string, keyvals ...any) { l.zap.Errorw(msg, keyvals...) }
