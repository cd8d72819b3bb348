package server

import "os"

func executable() (string, error) { return os.Executable() }

func nameProcess() {}
