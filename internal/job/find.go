package job

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A Selection is the jobs that some words mean.
type Selection struct {
	Jobs List
	// PassedOver are the failed jobs that the words could have meant, and do not.
	PassedOver List
}

// An UnknownError says that a word means no job.
type UnknownError struct{ Word string }

func (e UnknownError) Error() string { return fmt.Sprintf("there is no job %q", e.Word) }

// Find returns the jobs that a word means: a whole ID, else a name, else the start of
// an ID, else a pattern of names. A sweep's ID means all its runs.
func (l List) Find(word string) (Selection, error) {
	if word == "" {
		return Selection{}, UnknownError{word}
	}
	if found := l.withID(word); len(found) > 0 {
		return Selection{Jobs: found}, nil
	}
	if named := l.Where(func(j *Job) bool { return j.Name == word }); len(named) > 0 {
		return named.meaning(named.Latest()), nil
	}
	// The start of a run's ID is that of its feed's.
	found := l.Where(func(j *Job) bool { return strings.HasPrefix(cmp.Or(FeedOf(j.ID), j.ID), word) })
	if live := found.Live(); len(live) > 0 {
		found = live
	}
	if feed := found.onlyFeed(); feed != "" {
		return Selection{Jobs: l.withID(feed)}, nil
	}
	if len(found) > 1 {
		return Selection{}, fmt.Errorf("%q is the start of %d jobs' IDs", word, len(found))
	}
	if len(found) == 1 {
		return Selection{Jobs: found}, nil
	}
	if fitting := l.fitting(word); len(fitting) > 0 {
		return fitting.meaning(fitting.latestOfEachName()), nil
	}
	return Selection{}, UnknownError{word}
}

// FindAll returns each job that any of the words means, once, in the order of the words.
func (l List) FindAll(words []string) (Selection, error) {
	var all Selection
	for _, word := range words {
		found, err := l.Find(word)
		if err != nil {
			return Selection{}, err
		}
		all.Jobs = append(all.Jobs, found.Jobs.Without(all.Jobs)...)
		all.PassedOver = append(all.PassedOver, found.PassedOver.Without(all.PassedOver)...)
	}
	all.PassedOver = all.PassedOver.Without(all.Jobs)
	return all, nil
}

// All returns what `await --all` means on a host: the live jobs and the latest batch,
// less those that have been replaced.
func (l List) All(host Host) Selection {
	here := l.On(host)
	// A job may have been requeued on another host.
	continued := here.Without(l.Current())
	meant := here.Latest().Without(l.replaced())
	return Selection{Jobs: meant, PassedOver: here.Where((*Job).Failed).Without(meant).Without(continued)}
}

// withID returns the runs of a sweep, or one job. IDs are short, so in a long history
// an old job may have a new one's.
func (l List) withID(id string) List {
	if runs := l.Where(func(j *Job) bool { return j.Sweep == id }); len(runs) > 0 {
		return runs.Current()
	}
	if requeued := l.Where(func(j *Job) bool { return FeedOf(j.ID) == id }); len(requeued) > 0 {
		return requeued
	}
	found := l.Where(func(j *Job) bool { return j.ID == id })
	return found[max(0, len(found)-1):]
}

// onlyFeed returns the feed that all the jobs are runs of, or "".
func (l List) onlyFeed() string {
	if len(l) == 0 || slices.ContainsFunc(l, func(j *Job) bool { return FeedOf(j.ID) != FeedOf(l[0].ID) }) {
		return ""
	}
	return FeedOf(l[0].ID)
}

func (l List) fitting(pattern string) List {
	// A slash is an ordinary letter in a name, and NUL is in none.
	flat := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	pattern = flat(pattern)
	return l.Where(func(j *Job) bool {
		fits, _ := path.Match(pattern, flat(j.Name))
		return j.Name != "" && fits
	})
}

func (l List) latestOfEachName() List {
	byName := map[string]List{}
	for _, j := range l {
		byName[j.Name] = append(byName[j.Name], j)
	}
	var earlier List
	for _, namesakes := range byName {
		if len(namesakes) > 1 {
			earlier = append(earlier, namesakes.Without(namesakes.Latest())...)
		}
	}
	return l.Without(earlier)
}

// meaning selects some of the jobs, and passes over the failures among the rest.
func (l List) meaning(meant List) Selection {
	return Selection{Jobs: meant, PassedOver: l.Current().Where((*Job).Failed).Without(meant)}
}
