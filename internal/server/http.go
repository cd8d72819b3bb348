package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/server/api"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/internal/server/mcpserver"
	"github.com/belay/belay/internal/server/rpc"
	"github.com/belay/belay/internal/server/web"
	"github.com/belay/belay/internal/temporal/dispatch"
	"github.com/belay/belay/starter"
)

func supplyMetrics() fx.Option {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return fx.Supply(fx.Annotate(registry, fx.As(new(prometheus.Registerer)), fx.As(new(prometheus.Gatherer))))
}

// frontEnds serves all that speaks HTTP, on one port and behind one authenticator.
func frontEnds(dir home.Dir, listeners []net.Listener) fx.Option {
	return fx.Invoke(func(h httpServer, ui temporalUI) error {
		return h.serve(dir, listeners, func(guarded *http.ServeMux, reader *starter.Client) {
			api.Register(guarded, reader, Version())
			rpc.Register(guarded, h.Auth.Signer)
			web.Register(guarded, web.Temporal{URL: ui.url, Namespace: dispatch.Namespace(dir)})
			guarded.Handle("/mcp", mcpserver.Handler(Version()))
			guarded.Handle("/", ui.guarded(dispatch.Namespace(dir)))
		})
	})
}

// An httpServer serves an HTTP port.
type httpServer struct {
	fx.In
	Life    fx.Lifecycle
	Auth    *auth.Authenticator
	Metrics prometheus.Gatherer
	Log     *zap.Logger
}

// serve serves probes and metrics, and whatever routes are added.
func (h httpServer) serve(dir home.Dir, listeners []net.Listener, add func(*http.ServeMux, *starter.Client)) error {
	client, err := starter.Open(context.Background(), starter.Options{Home: dir.String()})
	if err != nil {
		return err
	}
	reader := client.For(access.Caller{User: access.User{Name: client.Caller().Name, Role: access.Viewer}}, nil)
	h.Auth.Client, h.Auth.ShowSignIn = reader, web.ShowSignIn
	h.Auth.Settings = func() config.SignIn {
		settings, _ := config.Load(dir.Config()) // with a broken file, tokens still work
		return settings.SignIn
	}
	guarded := http.NewServeMux()
	guarded.Handle("GET /metrics", promhttp.HandlerFor(h.Metrics, promhttp.HandlerOpts{}))
	add(guarded, reader)

	// A probe has no token, and learns only yes or no.
	public := http.NewServeMux()
	public.Handle("/", h.Auth.Guard(guarded))
	public.Handle("GET /static/style.css", web.Static) // for the page to sign in on
	public.Handle("GET /static/icon.svg", web.Static)
	public.Handle("GET /healthz", probe(func(context.Context) error { return nil }))
	public.Handle("GET /readyz", probe(client.Ping))
	public.Handle("POST /webhooks/{forge}", webhook(client)) // which has its signature in place of a token

	server := &http.Server{Handler: public, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: zap.NewStdLog(h.Log.Named("http"))}
	h.Life.Append(fx.StartStopHook(
		func() {
			for _, listener := range listeners {
				go server.Serve(listener) //nolint:errcheck // it ends when it is closed
			}
		},
		func() error { return errors.Join(server.Close(), client.Close()) },
	))
	return nil
}

func probe(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		defer cancel()
		if check(ctx) != nil {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

// maxWebhook is the size of the largest event that is read. A larger one is found by the next poll.
const maxWebhook = 4 << 20

func webhook(client *starter.Client) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(30 * time.Second))
		body, _ := io.ReadAll(io.LimitReader(r.Body, maxWebhook)) // a part has another signature
		switch err := client.Webhook(r.Context(), r.PathValue("forge"), r.Header.Get("X-Hub-Signature-256"), body); {
		case errors.Is(err, starter.ErrSignature):
			auth.Refuse(w, http.StatusUnauthorized, err.Error())
		case err != nil:
			auth.Refuse(w, http.StatusServiceUnavailable, "not ready")
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	}
}
