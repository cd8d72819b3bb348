package engine

import (
	"errors"
	"io/fs"
	"net/http"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"

	"github.com/belay/belay/internal/home"
)

// newUI puts Temporal's Web UI together from its parts. Its own server would
// open a port that admits anyone.
func newUI(frontend string, credential home.Credential) (http.Handler, error) {
	settings, err := config.NewConfigProviderWithRefresh(&config.Config{
		TemporalGRPCAddress: frontend, DefaultNamespace: home.Namespace, EnableUI: true, DisableNewsFetch: true,
		TLS: config.TLS{CaFile: credential.Cert(), CertFile: credential.Cert(), KeyFile: credential.Key(), ServerName: home.CertName, EnableHostVerification: true},
	})
	if err != nil {
		return nil, err
	}
	assets, err := ui.Assets()
	if err == nil {
		assets, err = fs.Sub(assets, "local")
	}
	if err != nil {
		return nil, err
	}
	e := echo.New()
	e.Use(middleware.Gzip(), middleware.Secure())
	route.SetRenderRoute(e, "/")
	return e, errors.Join(route.SetAPIRoutes(e, settings, nil), route.SetUIRoutes(e, "", assets, settings))
}
