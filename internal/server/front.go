package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/api"
	"github.com/belay/belay/internal/door"
	"github.com/belay/belay/internal/home"
	"github.com/belay/belay/internal/mcpserver"
	"github.com/belay/belay/internal/web"
	"github.com/belay/belay/starter"
)

func newMetrics() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// frontEnds serves all that speaks HTTP, on one port and behind one door.
func frontEnds(dir home.Dir, listener net.Listener) fx.Option {
	return fx.Invoke(func(life fx.Lifecycle, d *door.Door, ui temporalUI, metrics *prometheus.Registry, log *zap.Logger) error {
		client, err := starter.Open(context.Background(), starter.Options{Home: string(dir)})
		if err != nil {
			return err
		}
		inside := http.NewServeMux()
		api.Register(inside, client, Version())
		web.Register(inside, client, "/namespaces/"+home.Namespace+"/workflows/")
		inside.Handle("/mcp", mcpserver.Handler(client, Version()))
		inside.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
		inside.Handle("/", ui)

		// A probe has no token, and learns only yes or no.
		outside := http.NewServeMux()
		outside.Handle("/", d.Guard(inside))
		outside.Handle("GET /healthz", probe(func(context.Context) error { return nil }))
		outside.Handle("GET /readyz", probe(client.Ping))

		server := &http.Server{Handler: outside, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: zap.NewStdLog(log.Named("http"))}
		life.Append(fx.StartStopHook(
			func() { go server.Serve(listener) }, //nolint:errcheck // it ends when it is closed
			func() error { return errors.Join(server.Close(), client.Close()) },
		))
		return nil
	})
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
