package server

import "os"

// executable returns a path that runs this very program, even after its file
// has been replaced, or deleted as `go run` does.
func executable() (string, error) { return "/proc/self/exe", nil }

// nameProcess keeps ps from calling the process "exe".
func nameProcess() { _ = os.WriteFile("/proc/self/comm", []byte("belay"), 0) }
