package source

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/files/project"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/store/objects"
)

const maxSkill = 256 << 20

// AddSkills stores the skill in a folder, or those in the folders in it. It follows no link below
// the folder, since a link could point anywhere. The caller holds the store.
func AddSkills(ctx context.Context, objects *objects.Store, skills *project.Skills, folder string) error {
	if isSkill(folder) {
		return addSkill(ctx, objects, skills, folder)
	}
	entries, _ := os.ReadDir(folder)
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !isSkill(filepath.Join(folder, e.Name())) })
	if len(entries) == 0 {
		return belay.Invalid("there is no SKILL.md in %s, or in the folders in it", folder)
	}
	for _, entry := range entries {
		if dir := filepath.Join(folder, entry.Name()); !entry.IsDir() {
			skills.Skip(dir, errors.New("it is a link; name it under skills to have it followed"))
		} else if err := addSkill(ctx, objects, skills, dir); err != nil {
			return err
		}
	}
	return nil
}

func isSkill(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), "SKILL.md") })
}

func addSkill(ctx context.Context, objects *objects.Store, skills *project.Skills, dir string) error {
	var tree digest.Hash
	resolved, err := filepath.EvalSymlinks(dir)
	if err == nil {
		tree, err = storeDir(ctx, objects, resolved, snapshot.Options{MaxBytes: maxSkill, Withhold: secret.IsCredential, Filter: filterRepos})
	}
	if errors.Is(err, snapshot.ErrTooLarge) {
		skills.Skip(dir, errors.Unwrap(err))
		return nil
	} else if err != nil {
		return belay.Invalid("read the skill in %s: %w", dir, err)
	}
	return project.Project{Objects: objects, Tree: tree}.ReadSkill(ctx, skills, ".", dir)
}
