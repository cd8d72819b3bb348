package profile

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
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
	// Repos makes the task a batch, with one run for each of these repositories.
	Repos []string `json:"repos,omitempty"`
	// Dirs does so for directories.
	Dirs []string `json:"dirs,omitempty"`
	// Parallel is how many runs of a batch are open at once. The default is 4.
	Parallel int `json:"parallel,omitempty"`
	// Budget, in US dollars, is shared out among the runs of a batch.
	Budget float64 `json:"budget,omitempty"`
	// Issue is the URL of an issue to work on.
	Issue string `json:"issue,omitempty"`
	// PullRequest has the run open a pull request, and follow it.
	PullRequest bool `json:"pr,omitempty"`
	// Labels are kept with the run, to find it by.
	Labels map[string]string `json:"labels,omitempty"`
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

	source, err := yamlfile.Source(task.File)
	if err != nil {
		return task, err
	}
	f, err := decodeTask(task.File, source)
	if err != nil {
		return task, err
	}
	return l.expandWith(task, f, source)
}

// ExpandJSON is [Library.Expand] for a task file in JSON that comes from no directory, and is trusted.
func (l Library) ExpandJSON(input json.RawMessage) (belay.Task, error) {
	var object map[string]json.RawMessage
	if json.Unmarshal(input, &object) != nil {
		return belay.Task{}, belay.Invalid(`the input must be an object with the keys of a task file, like {"prompt": "…", "repo": "…"}`)
	}
	task := belay.Task{File: "the input"}
	f, err := decodeTask(task.File, string(input))
	if err != nil {
		return task, err
	}
	if slices.ContainsFunc(append([]string{f.Dir}, f.Attach...), func(path string) bool { return path != "" && !filepath.IsAbs(path) }) {
		return task, belay.Invalid("dir and attach must be absolute paths on the worker")
	}
	l.Trust = true
	return l.expandWith(task, f, string(input))
}

func decodeTask(name, source string) (taskFile, error) {
	return decode(name, source, func(f *taskFile) *belay.Profile { return &f.Profile })
}

func (l Library) expandWith(task belay.Task, f taskFile, source string) (_ belay.Task, err error) {
	path, dir := task.File, filepath.Dir(task.File)
	f.Dir = absolute(f.Dir, dir)
	for i, each := range f.Dirs {
		f.Dirs[i] = absolute(each, dir)
	}
	if task.Dir+task.Repo != "" || len(task.Repos)+len(task.Dirs) > 0 {
		f.Dir, f.Repo, f.Ref, f.Repos, f.Dirs = "", "", "", nil, nil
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
	task.Repos, task.Dirs = slices.Concat(task.Repos, f.Repos), slices.Concat(task.Dirs, f.Dirs)
	task.Attempts, task.Parallel, task.Budget = cmp.Or(task.Attempts, f.Attempts), cmp.Or(task.Parallel, f.Parallel), cmp.Or(task.Budget, f.Budget)
	task.Issue, task.PullRequest = cmp.Or(task.Issue, f.Issue), task.PullRequest || f.PullRequest
	if f.Labels != nil {
		maps.Copy(f.Labels, task.Labels)
		task.Labels = f.Labels
	}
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
	if f.Repo != "" || len(f.Repos) > 0 || escapes(top, slices.Concat(f.Attach, f.Dirs, []string{f.Dir})...) {
		asked = append(asked, outside)
	}
	if f.Issue != "" || f.PullRequest {
		asked = append(asked, "your token for a forge")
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
