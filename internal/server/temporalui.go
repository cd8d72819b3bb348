package server

import (
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.temporal.io/sdk/contrib/envconfig"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/server/auth"
)

const (
	// uiVariable names the address of a cluster's Temporal UI.
	uiVariable = "BELAY_TEMPORAL_UI_URL"
	// thisServer is the address of a UI that is served here, under whatever name the browser has its cookie for.
	thisServer = "/"
)

// A temporalUI is Temporal's Web UI: one that is served here, or only the address of another.
type temporalUI struct {
	http.Handler
	url string
}

// clusterUI serves a cluster's UI only if asked to, since it lends the server's
// credential, which may be for other namespaces too, to every admin.
func (e Engine) clusterUI() (temporalUI, error) {
	ui := temporalUI{http.NotFoundHandler(), os.Getenv(uiVariable)}
	if ui.url != thisServer {
		return ui, nil
	}
	settings, err := envconfig.LoadClientConfigProfile(envconfig.LoadClientConfigProfileOptions{})
	if err == nil {
		ui.Handler, err = e.NewUI(settings)
	}
	return ui, err
}

// guarded lets those who are no admins only read the workflows of runs.
func (ui temporalUI) guarded(namespace string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := auth.Client(r.Context()).Caller().Need(access.Admin, "act in the Temporal UI, or see more than runs there"); err != nil && !readsRuns(r, namespace) {
			auth.Refuse(w, http.StatusForbidden, err.Error())
			return
		}
		ui.ServeHTTP(w, r)
	})
}

var (
	inNamespace = regexp.MustCompile(`^/api/v1/namespaces/([^/]+)(?:/([^/]+)(?:/([^/]+))?)?`)
	// The UI makes a query with a POST.
	workflowQuery = regexp.MustCompile(`^/api/v1/namespaces/[\w.-]+/workflows/[\w.-]+/query/\w+$`)
)

// readsRuns is false for a schedule and for a job's workflow, whose input has a whole profile.
func readsRuns(r *http.Request, namespace string) bool {
	name := r.URL.EscapedPath()
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodPost && workflowQuery.MatchString(name)
	switch found := inNamespace.FindStringSubmatch(name); {
	case !reads:
		return false
	case found == nil:
		return !strings.HasPrefix(r.URL.Path, "/api/") || path.Dir(r.URL.Path) == "/api/v1"
	case found[1] != namespace:
		return false
	case found[2] == "workflows" && found[3] != "":
		run, err := auth.Client(r.Context()).Get(r.Context(), found[3])
		return err == nil && run.ID == found[3]
	default:
		return slices.Contains([]string{"", "workflows", "workflow-count", "search-attributes", "task-queues"}, found[2])
	}
}
