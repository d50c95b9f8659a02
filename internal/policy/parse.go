package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A table keeps its values undecoded, so that a wrong one costs only its own key.
type table map[string]toml.Primitive

// A field is a key that a table may have, and what stores its value.
type field struct {
	key   string
	store func(value) error
}

// A parser gathers the warnings about one file.
type parser struct {
	file     string
	meta     toml.MetaData
	warnings []string
}

// parse reads the content of the file at path.
func parse(path string, content []byte) Policy {
	// Windows saves text with a byte order mark, and often as UTF-16.
	utf8, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content)
	if err != nil {
		return unusable(path, err)
	}
	var top table
	meta, err := toml.Decode(string(utf8), &top)
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		err = fmt.Errorf("line %d: %s", syntax.Position.Line, syntax.Message)
	}
	if err != nil {
		return unusable(path, err)
	}
	p := parser{file: path, meta: meta}
	return p.policy(top)
}

// unusable is the policy of a file that is left out whole.
func unusable(path string, why error) Policy {
	fault := text.Safe(path) + ": " + text.Cut(why.Error(), 400)
	return Policy{Path: path, Warnings: []string{fault + "; leaving out the whole file"}, fault: fault}
}

func (p *parser) policy(top table) Policy {
	policy := Policy{Path: p.file}
	p.read(top, "", append(p.limitFields(&policy.everyone, ""),
		into("usage_dir", &policy.UsageDir, value.directory),
		into("users", &policy.users, func(v value) ([]section, error) { return p.sections("users", v) }),
		into("groups", &policy.groups, func(v value) ([]section, error) { return p.sections("groups", v) }),
		into("gpus", &policy.cards, p.cardRules),
	))
	p.checkDefault(policy.everyone)
	policy.Warnings = p.warnings
	return policy
}

// read stores a table's values. where follows a key in a message: " under [users.ana]".
func (p *parser) read(t table, where string, fields []field) {
	for _, key := range slices.Sorted(maps.Keys(t)) {
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == key })
		if i < 0 {
			p.warn("unknown key %s%s is left out; %s", spell(key), where, suggest(key, fields))
			continue
		}
		err := fields[i].store(value{&p.meta, t[key]})
		if err != nil {
			p.warn("%s%s is left out: %v", key, where, err)
		}
	}
}

func suggest(key string, fields []field) string {
	// TOML puts a key under the latest [table], however far above that is.
	if key == "usage_dir" {
		return "put it before the first [table]"
	}
	keys := lists.Map(fields, func(f field) string { return f.key })
	if nearest := text.Nearest(key, keys); nearest != "" {
		return "did you mean " + nearest + "?"
	}
	return "the keys there are " + strings.Join(keys, ", ")
}

// into is a field whose value is stored only if it is right.
func into[T any](key string, to *T, convert func(value) (T, error)) field {
	return field{key, func(v value) error {
		converted, err := convert(v)
		if err == nil {
			*to = converted
		}
		return err
	}}
}

func (p *parser) limitFields(l *Limits, where string) []field {
	at := Rule{Text: where, File: p.file}
	return []field{
		limitField("max_gpus", &l.MaxGPUs, value.count, at),
		limitField("default_time_limit", &l.DefaultTimeLimit, value.positiveDuration, at),
		limitField("max_time_limit", &l.MaxTimeLimit, value.positiveDuration, at),
		limitField("idle_timeout", &l.IdleTimeout, value.positiveDuration, at),
		limitField("yield_grace", &l.YieldGrace, value.duration, at),
		into("overrun", &l.Overrun, func(v value) (Limit[int], error) { return overrunLimit(v, at) }),
	}
}

func overrunLimit(v value, at Rule) (Limit[int], error) {
	word, _ := decode[string](v)
	end := strings.EqualFold(word, "end")
	if !end && !strings.EqualFold(word, "note") && !v.isUnlimited() {
		return Limit[int]{}, errors.New(`write "end", or "note" to let such a job run on`)
	}
	return Limit[int]{Set: end, Rule: Rule{Text: "overrun = " + v.String() + at.Text, File: at.File}}, nil
}

// limitField is a field for a limit. at is its rule, less the key and the value.
func limitField[T amount](key string, to *Limit[T], convert func(value) (T, error), at Rule) field {
	return into(key, to, func(v value) (Limit[T], error) {
		rule := Rule{Text: key + " = " + v.String() + at.Text, File: at.File}
		if v.isUnlimited() {
			return Limit[T]{Rule: rule}, nil
		}
		n, err := convert(v)
		return Limit[T]{Set: true, Value: n, Rule: rule}, err
	})
}

// sections reads [users] or [groups].
func (p *parser) sections(kind string, v value) ([]section, error) {
	byName, ok := v.table()
	if !ok {
		return nil, fmt.Errorf("write [%s.NAME], with limits under it", kind)
	}
	var sections []section
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		t, ok := value{&p.meta, byName[name]}.table()
		if !ok {
			p.warn("%s.%s is left out: write [%[1]s.NAME], with limits under it", kind, spell(name))
			continue
		}
		s := section{name: name}
		where := fmt.Sprintf(" under [%s.%s]", kind, spell(name))
		fields := p.limitFields(&s.limits, where)
		if rest, dotted := p.restOfName(t); dotted {
			p.warn("[%s.%s.%s] is left out: write a name with a dot in quotes, as [%[1]s.%[4]s]", kind, spell(name), spell(rest), spell(name+"."+rest))
			continue
		}
		p.read(t, where, fields)
		p.checkDefault(s.limits)
		sections = append(sections, s)
	}
	return sections, nil
}

// restOfName finds the "lee" of [users.ana.lee], which TOML takes for a table in a table.
func (p *parser) restOfName(t table) (rest string, found bool) {
	for _, key := range slices.Sorted(maps.Keys(t)) {
		if _, isTable := (value{&p.meta, t[key]}).table(); !isTable {
			return "", false
		}
		rest, found = key, true
	}
	return rest, found
}

func (p *parser) checkDefault(l Limits) {
	if l.MaxTimeLimit.Set && l.DefaultTimeLimit.Value > l.MaxTimeLimit.Value {
		p.warn("%s is more than max_time_limit, which holds instead", l.DefaultTimeLimit.Rule.Text)
	}
}

func (p *parser) cardRules(v value) ([]cardRule, error) {
	tables, err := decode[[]table](v)
	if err != nil {
		return nil, errors.New("write [[gpus]], with two brackets, above each rule")
	}
	var rules []cardRule
	for i, t := range tables {
		name := fmt.Sprintf("[[gpus]] number %d", i+1)
		c := p.cardRule(t, " under "+name)
		switch {
		case len(c.devices) == 0:
			p.warn(`%s is left out: it needs devices, such as devices = "6-7"`, name)
		case !c.setAside && c.maxTimeLimit == 0:
			p.warn("%s is left out: it needs users, groups or max_time_limit", name)
		case c.hasLapsed(c.from.at):
			p.warn("%s is left out: its from must be before its until", name)
		default:
			rules = append(rules, c)
		}
	}
	return rules, nil
}

func (p *parser) cardRule(t table, where string) cardRule {
	c := cardRule{file: p.file}
	p.read(t, where, []field{
		into("devices", &c.devices, value.devices),
		into("max_time_limit", &c.maxTimeLimit, value.positiveDuration),
		into("users", &c.users, value.names),
		into("groups", &c.groups, value.names),
		into("from", &c.from, value.beginning),
		into("until", &c.until, value.deadline),
		into("reason", &c.reason, value.reason),
	})
	c.setAside = c.users != nil || c.groups != nil
	return c
}

func (p *parser) warn(format string, args ...any) {
	p.warnings = append(p.warnings, text.Safe(p.file+": "+fmt.Sprintf(format, args...)))
}

// spell returns a key as TOML writes it, in quotes if it needs them.
func spell(key string) string { return toml.Key{text.Cut(key, 64)}.String() }
