package testkit

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// handedOut holds the ports that [FreePort] has returned, whose services may have yet to listen.
var handedOut sync.Map

// FreePort returns a port of loopback that nothing listens on. It is below those
// that the kernel hands out, so that it stays free while a service restarts.
func FreePort(tb testing.TB) string {
	tb.Helper()
	for {
		port := strconv.Itoa(20_000 + rand.IntN(12_000))
		if _, taken := handedOut.LoadOrStore(port, true); taken {
			continue
		}
		if l, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:"+port); err == nil {
			Check(tb, l.Close())
			return port
		}
	}
}

// A Service is a program that serves on loopback for the rest of a test.
type Service struct {
	Address string

	tb      testing.TB
	command func() *exec.Cmd
	// ready reports whether it answers, and crash is the signal that ends it at once.
	ready   func() bool
	crash   syscall.Signal
	log     *os.File
	running *exec.Cmd
}

func serve(s *Service) *Service {
	s.tb.Helper()
	var err error
	s.log, err = os.Create(filepath.Join(s.tb.TempDir(), "log"))
	Check(s.tb, err)
	s.tb.Cleanup(func() {
		if s.Kill(); s.tb.Failed() {
			log, _ := os.ReadFile(s.log.Name())
			s.tb.Logf("the log of %s ends:\n%s", s.command().Path, log[max(0, len(log)-1500):])
		}
		_ = s.log.Close()
	})
	s.Start()
	return s
}

// PID returns the id of its process.
func (s *Service) PID() int { return s.running.Process.Pid }

// Start starts it again, on the same port and data, and returns once it answers.
func (s *Service) Start() {
	s.tb.Helper()
	s.running = s.command()
	s.running.Stdout, s.running.Stderr = s.log, s.log
	Check(s.tb, s.running.Start())
	Until(s.tb, s.running.Path+" answers", s.ready)
}

// Kill ends it with no chance to tidy up.
func (s *Service) Kill() {
	if s.running != nil && s.running.Process != nil {
		_ = s.running.Process.Signal(s.crash)
		_ = s.running.Wait()
	}
	s.running = nil
}

// Answers reports whether a GET of a URL succeeds.
func Answers(ctx context.Context, url string) bool {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	resp, err := http.DefaultClient.Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

// Postgres is a server whose user is belay, with any password.
type Postgres struct {
	*Service
	// Bin is the directory of its programs.
	Bin string
}

// PostgresBin returns the directory of the programs of one of Debian's, or else of the one on PATH.
func PostgresBin(tb testing.TB) string {
	tb.Helper()
	NeedHeavy(tb, "psql")
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	initdb, err := exec.LookPath(append(found, "initdb")[0])
	if err != nil {
		Missing(tb, "PostgreSQL")
	}
	return filepath.Dir(initdb)
}

// StartPostgres starts that one.
func StartPostgres(tb testing.TB) Postgres {
	tb.Helper()
	bin := PostgresBin(tb)
	dir, err := os.MkdirTemp("", "postgres-") //nolint:usetesting // another user must be able to reach it
	Check(tb, err)
	tb.Cleanup(func() { _ = os.RemoveAll(dir) })
	var owner *syscall.Credential
	if os.Getuid() == 0 { // whom it refuses
		owner = &syscall.Credential{Uid: 65534, Gid: 65534}
		Check(tb, os.Chown(dir, 65534, 65534))
	}
	port := FreePort(tb)
	p := Postgres{&Service{Address: "127.0.0.1:" + port, tb: tb, crash: syscall.SIGQUIT}, bin}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(p.Bin, name), args...) //nolint:noctx // clean-ups need it
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: owner}
		return cmd
	}
	if output, err := command("initdb", "--no-sync", "--auth=trust", "--username=belay", "--encoding=UTF8", dir).CombinedOutput(); err != nil {
		tb.Fatalf("%v\n%s", err, output)
	}
	p.command = func() *exec.Cmd { return command("postgres", "-D", dir, "-p", port, "-h", "127.0.0.1", "-k", "") }
	p.ready = func() bool { return p.Exec("postgres", "SELECT 1") == nil }
	serve(p.Service)
	return p
}

// URL returns that of a database.
func (p Postgres) URL(database string) string {
	return "postgres://belay@" + p.Address + "/" + database + "?sslmode=disable"
}

// Exec runs a statement in a database.
func (p Postgres) Exec(database, statement string) error {
	db, err := sql.Open("pgx", p.URL(database))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(p.tb.Context(), statement)
	return err
}

// StartS3 starts SeaweedFS, which takes its key from AWS's variables in env.
func StartS3(tb testing.TB, env ...string) *Service {
	tb.Helper()
	NeedHeavy(tb, "weed")
	dir, port := tb.TempDir(), FreePort(tb)
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3", "-s3.port=" + port, "-s3.port.iceberg=0",
		"-master.volumeSizeLimitMB=64", "-volume.max=100", "-filer.localSocket=" + dir + "/f", "-s3.localSocket=" + dir + "/s",
	}
	for flag := range strings.FieldsSeq("master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port.grpc") {
		args = append(args, "-"+flag+"="+FreePort(tb))
	}
	return serve(&Service{
		Address: "127.0.0.1:" + port, tb: tb, crash: syscall.SIGKILL,
		ready: func() bool { return Answers(tb.Context(), "http://127.0.0.1:"+port+"/healthz") },
		command: func() *exec.Cmd {
			cmd := exec.Command("weed", args...) //nolint:noctx // clean-ups need it
			cmd.Dir, cmd.Env = dir, env
			return cmd
		},
	})
}

// StartTemporal starts the stock development server, on a file.
func StartTemporal(tb testing.TB, flags ...string) *Service {
	tb.Helper()
	NeedHeavy(tb, "temporal")
	dir, port := tb.TempDir(), FreePort(tb)
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command("temporal", args...) //nolint:noctx // clean-ups need it
		cmd.Env = []string{"HOME=" + dir, "TEMPORAL_VERSION_CHECK_DISABLED=1", "TEMPORAL_ADDRESS=127.0.0.1:" + port}
		return cmd
	}
	return serve(&Service{
		Address: "127.0.0.1:" + port, tb: tb, crash: syscall.SIGKILL,
		ready: func() bool { return command("workflow", "count").Run() == nil },
		command: func() *exec.Cmd {
			database := []string{"--db-filename", dir + "/db", "--sqlite-pragma", "journal_mode=WAL"} // as Belay's own engine has it
			return command(slices.Concat([]string{"server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port}, database, flags)...)
		},
	})
}

// Pool starts PgBouncer in front of it, in "session" or "transaction" mode.
func (p Postgres) Pool(mode string) Postgres {
	tb := p.tb
	tb.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer"
	}
	Need(tb, program)
	host, port, _ := net.SplitHostPort(p.Address)
	own := FreePort(tb)
	dir := Tree{"pgbouncer.ini": fmt.Sprintf("[databases]\n* = host=%s port=%s user=belay\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\n"+
		"unix_socket_dir =\nauth_type = any\npool_mode = %s\ndefault_pool_size = 50\n", host, port, own, mode)}.Dir(tb)
	args := []string{filepath.Join(dir, "pgbouncer.ini")}
	if os.Getuid() == 0 { // whom it refuses
		args = append(args, "--user=nobody")
	}
	pool := Postgres{&Service{Address: "127.0.0.1:" + own, tb: tb, crash: syscall.SIGKILL}, p.Bin}
	pool.command = func() *exec.Cmd { return exec.Command(program, args...) } //nolint:noctx // clean-ups need it
	pool.ready = func() bool { return pool.Exec("postgres", "SELECT 1") == nil }
	serve(pool.Service)
	return pool
}
