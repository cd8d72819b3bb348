package profile

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/yamlfile"
)

// taskFile is the content of a task file.
type taskFile struct {
	// Prompt is the first message to the model.
	Prompt string `json:"prompt,omitempty"`
	// Attach holds image files to show with the prompt.
	Attach []string `json:"attach,omitempty"`
	// ID names the run. The same task with the same id is one run.
	ID string `json:"id,omitempty"`
	// Dir is the directory to work on. The default is the current one.
	Dir string `json:"dir,omitempty"`
	// Repo is the URL of a git repository to work on instead.
	Repo string `json:"repo,omitempty"`
	// Ref is the branch, tag or commit of the repository.
	Ref string `json:"ref,omitempty"`
	// Attempts is how many tries to make at once, of which verify picks one.
	Attempts int `json:"attempts,omitempty"`
	// AttemptModels holds the models that the attempts take in turn.
	AttemptModels []string `json:"attempt_models,omitempty"`
	// AttemptAgents holds the agents that the attempts take in turn.
	AttemptAgents []string `json:"attempt_agents,omitempty"`
	// Queue names the worker that executes the run.
	Queue string `json:"queue,omitempty"`
	// Base is the name or the path of a profile that the other keys add to.
	Base          string `json:"profile,omitempty"`
	belay.Profile `yaml:"settings,inline"`
}

// Expand returns a task with its file read and its profile resolved, the limits
// included. What the task says wins over its file, and that over its profile.
func (l Library) Expand(task belay.Task) (_ belay.Task, err error) {
	l.Sources = append(slices.Clip(l.Sources), cmp.Or(task.Dir, "."))
	task.Profile.Limits, task.Limits = task.Limits.Or(task.Profile.Limits), belay.Limits{}
	if task.File == "" {
		task.Profile, err = l.Resolve(task.Profile)
		return task, err
	}

	path, dir := task.File, filepath.Dir(task.File)
	source, err := yamlfile.Source(path)
	if err != nil {
		return task, err
	}
	f, err := decode(path, source, func(f *taskFile) *belay.Profile { return &f.Profile })
	if err != nil {
		return task, err
	}
	f.Dir = absolute(f.Dir, dir)
	if task.Dir != "" || task.Repo != "" {
		f.Dir, f.Repo, f.Ref = "", "", ""
	} else if f.Dir != "" {
		l.Sources = append(l.Sources, f.Dir)
	}
	for i, image := range f.Attach {
		f.Attach[i] = absolute(image, dir)
	}

	// A profile that the user names is theirs to grant, and one that the file names is not.
	top := l.top(path)
	if task.Profile.Name != "" || strings.EqualFold(f.Base, Default) {
		f.Base = ""
	}
	var theirs belay.Profile
	untrusted := top != "" && !l.Trust
	if f.Base == "" || untrusted {
		if theirs, err = l.load(cmp.Or(task.Profile.Name, Default), 0); err != nil {
			return task, err
		}
	}
	own, err := l.extend(path, source, f.Base, f.Profile, 0)
	if err == nil {
		err = l.checkGrants(path, f.grants(own, theirs, top))
	}
	if err != nil {
		return task, err
	}
	if !untrusted {
		theirs = applyExplicitFalse(theirs, source)
	}
	theirs = overlay(theirs, own)
	task.File, task.Profile.Name = "", ""
	task.Profile = overlay(theirs, normalize(task.Profile, "."))
	task.ID, task.Prompt, task.Queue = cmp.Or(task.ID, f.ID), cmp.Or(task.Prompt, f.Prompt), cmp.Or(task.Queue, f.Queue)
	task.Dir, task.Repo, task.Ref = cmp.Or(task.Dir, f.Dir), cmp.Or(task.Repo, f.Repo), cmp.Or(task.Ref, f.Ref)
	task.Attempts = cmp.Or(task.Attempts, f.Attempts)
	if task.AttemptModels == nil {
		task.AttemptModels = f.AttemptModels
	}
	if task.AttemptAgents == nil {
		task.AttemptAgents = f.AttemptAgents
	}
	for _, image := range f.Attach {
		data, err := ReadImage(image)
		if err != nil {
			return task, belay.Invalid("%s: %w", path, err)
		}
		task.Images = append(slices.Clip(task.Images), data)
	}
	return task, Validate(task.Profile)
}

func (f taskFile) grants(p, theirs belay.Profile, top string) []string {
	asked := grants(p, top)
	if len(p.Permissions.Allow) > 0 && len(theirs.Permissions.Ask)+len(theirs.Permissions.Deny) > 0 || p.Tools != nil && theirs.Tools != nil {
		asked = append(asked, "calls that your profile restricts")
	}
	if f.Repo != "" || escapes(top, append(f.Attach, f.Dir)...) {
		asked = append(asked, outside)
	}
	if f.Queue != "" {
		asked = append(asked, "a queue")
	}
	return slices.Compact(asked)
}

// maxImageFile is the size limit of an attachment, before it is scaled.
const maxImageFile = 32 << 20

// ReadImage returns the content of a file to attach.
func ReadImage(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxImageFile+1))
	if len(data) > maxImageFile {
		return nil, belay.Invalid("%s is larger than %d MiB", path, maxImageFile>>20)
	}
	return data, err
}
