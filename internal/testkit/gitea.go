package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// GiteaPassword is that of the administrator.
const GiteaPassword = "test-password"

const giteaSettings = `I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = http://127.0.0.1:%[1]s/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$50
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
`

// StartGitea starts one that has an administrator.
func StartGitea(tb testing.TB, administrator string) *Service {
	tb.Helper()
	NeedHeavy(tb, "gitea")
	port := FreePort(tb)
	dir := Tree{"app.ini": fmt.Sprintf(giteaSettings, port)}.In(tb, TempDir(tb))
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command("gitea", append([]string{"--work-path", dir, "--config", dir + "/app.ini"}, args...)...) //nolint:noctx // clean-ups need it
		cmd.Env = []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}
		return cmd
	}
	for _, args := range [][]string{
		{"migrate"},
		{"admin", "user", "create", "--admin", "--username", administrator, "--password", GiteaPassword, "--email", administrator + "@example.com", "--must-change-password=false"},
	} {
		if output, err := command(args...).CombinedOutput(); err != nil {
			tb.Fatalf("%v\n%s", err, output)
		}
	}
	return serve(&Service{
		Address: "127.0.0.1:" + port, tb: tb, crash: syscall.SIGKILL,
		ready:   func() bool { return Answers(tb.Context(), "http://127.0.0.1:"+port+"/api/healthz") },
		command: func() *exec.Cmd { return command("web") },
	})
}
