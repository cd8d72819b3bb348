package dispatch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/belay/belay/internal/home"
)

// ErrServerDown means that a home has no server that is ready.
var ErrServerDown = errors.New("the server is not running; start it with `belay server start`")

// Dial connects to a home's server at address, even one that is not yet ready.
func Dial(ctx context.Context, dir home.Dir, address string, log *zap.Logger) (client.Client, error) {
	return dial(ctx, dir, address, log)
}

// DialHome connects to a home's server, and follows it to whatever port it has
// after a restart.
func DialHome(ctx context.Context, dir home.Dir, log *zap.Logger) (client.Client, error) {
	if _, state := dir.Server(); state != home.Ready {
		return nil, ErrServerDown
	}
	return dial(ctx, dir, "passthrough:///belay", log,
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, MaxDelay: time.Second}, MinConnectTimeout: 20 * time.Second}),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			server, state := dir.Server()
			if state != home.Ready {
				return nil, ErrServerDown
			}
			return new(net.Dialer).DialContext(ctx, "tcp", server.Temporal)
		}))
}

func dial(ctx context.Context, dir home.Dir, address string, log *zap.Logger, options ...grpc.DialOption) (client.Client, error) {
	mutual, err := dir.Credential().TLS()
	if err != nil {
		return nil, err
	}
	c, err := client.DialContext(ctx, client.Options{
		HostPort: address, Namespace: home.Namespace, Logger: logger{log.Sugar()},
		ConnectionOptions: client.ConnectionOptions{TLS: mutual, DialOptions: options},
	})
	if err != nil {
		return nil, fmt.Errorf("connect to Temporal: %w", err)
	}
	return c, nil
}

// logger gives the SDK's log to zap.
type logger struct{ zap *zap.SugaredLogger }

func (l logger) Debug(msg string, keyvals ...any) { l.zap.Debugw(msg, keyvals...) }
func (l logger) Info(msg string, keyvals ...any)  { l.zap.Infow(msg, keyvals...) }
func (l logger) Warn(msg string, keyvals ...any)  { l.zap.Warnw(msg, keyvals...) }
func (l logger) Error(msg string, keyvals ...any) { l.zap.Errorw(msg, keyvals...) }
