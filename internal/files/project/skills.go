package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/objects"
)

const (
	skillFile      = "SKILL.md"
	maxSkills      = 200
	maxDescription = 1024
)

// skillFolders is where agents look for skills. Of two with one name, the later counts.
var skillFolders = []string{".cursor/skills", ".gemini/skills", ".opencode/skills", ".github/skills", ".codex/skills", ".claude/skills", ".agents/skills"}

var skillName = regexp.MustCompile(`^\w[\w.-]{0,63}$`)

// A Skill is a stored folder of instructions.
type Skill struct {
	run.Skill
	folder, file snapshot.Entry
	// path is that of the folder in its project.
	path string
}

// Skills is a list of skills, of which no two have one name.
type Skills struct {
	List []Skill
	// Skipped names each that could not be used, with the reason.
	Skipped []string
}

// Add adds a skill, in the place of one with the same name.
func (s *Skills) Add(skill Skill) {
	s.List = slices.DeleteFunc(s.List, func(other Skill) bool { return other.Name == skill.Name })
	s.List = append(s.List, skill)
}

// Skip records why the skill in a folder cannot be used.
func (s *Skills) Skip(folder string, reason error) {
	s.Skipped = append(s.Skipped, fmt.Sprintf("skipped the skill in %s: %v", folder, reason))
}

// Skills returns those in the usual folders, of each directory from the top down to WorkDir.
func (p Project) Skills(ctx context.Context) (skills Skills, _ error) {
	for _, dir := range p.dirs() {
		for _, usual := range skillFolders {
			usual = path.Join(dir, usual)
			folder, err := p.find(ctx, usual)
			var entries []snapshot.Entry
			if folder.Kind == snapshot.Directory {
				entries, err = snapshot.List(ctx, p.Objects, folder.Hash)
			}
			for _, entry := range entries {
				if err == nil && entry.Kind != snapshot.File {
					err = p.ReadSkill(ctx, &skills, usual+"/"+entry.Name, usual+"/"+entry.Name)
				}
			}
			if err != nil {
				return Skills{}, err
			}
		}
	}
	return skills, nil
}

// ReadSkill adds the skill in a folder of the project, which people know as shown, or records why it cannot.
func (p Project) ReadSkill(ctx context.Context, skills *Skills, folder, shown string) error {
	dir, err := p.find(ctx, folder)
	if err != nil {
		return err
	}
	f, err := p.find(ctx, folder+"/"+skillFile)
	if err != nil {
		return err
	}
	if f.Kind != snapshot.File {
		skills.Skip(shown, errors.New("the run has no SKILL.md there"))
		return nil
	}
	content, err := p.read(ctx, f)
	if err == nil {
		err = p.checkNoneHidden(ctx, dir)
	}
	if unusable, ok := errors.AsType[*fs.PathError](err); ok {
		skills.Skip(shown, unusable)
		return nil
	} else if err != nil {
		return err
	}

	keys, _ := cutFrontMatter(content)
	skill := Skill{Skill: run.Skill{Name: keys.word("name"), Description: text.Line(keys.get("description"), maxDescription)}, folder: dir.Entry, file: f.Entry, path: dir.path}
	if !skillName.MatchString(skill.Name) {
		skill.Name = path.Base(shown)
	}
	switch {
	case strings.EqualFold(keys.word("disable-model-invocation"), "true"): // it is a command
	case skill.Description == "":
		skills.Skip(shown, errors.New("SKILL.md must begin with a description between two lines of ---"))
	case !skillName.MatchString(skill.Name):
		skills.Skip(shown, errors.New("its name must have up to 64 letters, digits, dots, dashes and underscores"))
	default:
		skills.Add(skill)
	}
	return nil
}

// checkNoneHidden refuses a folder with a hidden file in it, since no rule would hide that file's copy.
func (p Project) checkNoneHidden(ctx context.Context, dir file) error {
	if p.hides(dir.path) {
		return &fs.PathError{Op: "read", Path: dir.path, Err: errors.New("a rule forbids it")}
	}
	if p.Hidden == nil || dir.Kind != snapshot.Directory {
		return nil
	}
	entries, err := snapshot.List(ctx, p.Objects, dir.Hash)
	for _, entry := range entries {
		if err == nil {
			err = p.checkNoneHidden(ctx, file{Entry: entry, path: path.Join(dir.path, entry.Name)})
		}
	}
	return err
}

// Store returns the snapshot that holds a folder for each skill, or "" if there are none.
// Beyond the limit, the earliest are skipped. The caller holds the store.
func (s *Skills) Store(ctx context.Context, objects *objects.Store) (stored []run.Skill, library string, _ error) {
	if len(s.List) == 0 {
		return nil, "", nil
	}
	if over := len(s.List) - maxSkills; over > 0 {
		s.Skipped = append(s.Skipped, fmt.Sprintf("skipped %s from %s on, since a run can have %d", text.Count(over, "skill"), s.List[0].Name, maxSkills))
		s.List = s.List[over:]
	}
	b := snapshot.NewBuilder(objects, digest.Hash{})
	for _, skill := range s.List {
		// The file may be a link that leads out of the folder, or have a name in another case.
		if err := cmp.Or(b.Set(ctx, skill.Name, skill.folder), b.Set(ctx, skill.Name+"/"+skillFile, skill.file)); err != nil {
			return nil, "", err
		}
		stored = append(stored, skill.Skill)
	}
	tree, err := b.Finish(ctx)
	return stored, tree.String(), err
}
