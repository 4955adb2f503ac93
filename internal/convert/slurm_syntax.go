package convert

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

const maxIncludeDepth = 16

// record is a line of slurm.conf or of a dump. It knows which keys were read, so that none is dropped in silence.
type record struct {
	log        *remarks
	kind, name string
	at         config.Position
	// parent is the account that holds an account or a user.
	parent string
	// values and read go by keys in lower case.
	values map[string]value
	read   map[string]bool
}

// value is one Key=Value. The zero value is a key that is not set.
type value struct {
	of        *record
	key, text string
	at        config.Position
}

func (r *slurmReader) newRecord(kind, name string, at config.Position) *record {
	return &record{log: &r.remarks, kind: kind, name: name, at: at, values: map[string]value{}, read: map[string]bool{}}
}

func (rec *record) set(key, text string, at config.Position) {
	rec.values[strings.ToLower(key)] = value{rec, key, strings.Trim(text, `"'`), at}
}

// get returns the value under any of a key's spellings.
func (rec *record) get(spellings ...string) (found value) {
	for _, key := range spellings {
		key = strings.ToLower(key)
		rec.read[key] = true
		if v, ok := rec.values[key]; ok {
			found = v
		}
	}
	return found
}

func (rec *record) unread() (unread []value) {
	for key, v := range rec.values {
		if !rec.read[key] && v.exists() && !slices.Contains(descriptiveKeys, key) {
			unread = append(unread, v)
		}
	}
	slices.SortFunc(unread, func(a, b value) int {
		return cmp.Or(cmp.Compare(a.at.File, b.at.File), cmp.Compare(a.at.Line, b.at.Line), cmp.Compare(a.key, b.key))
	})
	return unread
}

func (v value) exists() bool { return v.text != "" }

func (v value) unlimited() bool { return equalsAny(v.text, "", "UNLIMITED", "INFINITE", "-1", "NONE") }

// String names the value. It leaves out the names of nodes and users, so that thousands of like warnings fold into one.
func (v value) String() string {
	switch v.of.kind {
	case "partitionname", "qos", "account":
		return fmt.Sprintf("%s %q: %s=%s", strings.NewReplacer("partitionname", "partition", "qos", "QOS").Replace(v.of.kind), v.of.name, v.key, v.text)
	case "user":
		return "a user's " + v.key
	}
	return v.key + "=" + v.text
}

func (v value) warn(format string, args ...any) {
	v.of.log.warn(v.at, "%s %s", v, fmt.Sprintf(format, args...))
}

func (v value) fail(err error) { v.of.log.fail(v.at, "%s=%s: %v", v.key, v.text, err) }

// count returns nil for a number that is not set, or unlimited.
func (v value) count() *int {
	if v.unlimited() {
		return nil
	}
	n, err := strconv.ParseUint(v.text, 10, 32)
	if err != nil {
		v.fail(fmt.Errorf("write a whole number from 0 to %d", uint32(1<<32-1)))
		return nil
	}
	return new(int(n))
}

// duration returns nil for a time that is not set, unlimited or 0.
func (v value) duration() *model.Duration {
	if v.unlimited() {
		return nil
	}
	d, err := ParseSlurmTime(v.text)
	if err != nil {
		v.fail(err)
	}
	if err != nil || d == model.Forever {
		return nil
	}
	return &d
}

func (v value) size() resource.Amount {
	if v.unlimited() {
		return 0
	}
	size, err := ParseSlurmSize(v.text)
	if err != nil {
		v.fail(err)
	}
	return size
}

var (
	dumpLine    = regexp.MustCompile(`(?i)^(QOS|Cluster|Parent|Account|User)\s+-\s+(.*)$`)
	includeLine = regexp.MustCompile(`(?i)^include\s+(.+)$`)
	confPair    = regexp.MustCompile(`^\s*([\pL\d_.]+)\s*[-+]?=\s*("[^"]*"|\S*)`)
	confComment = regexp.MustCompile(`(^|[^\\])#.*`)
	// dumpField ends at a colon, but for one in quotes or before a GPU's type, as in gres/gpu:a100=4.
	dumpField = regexp.MustCompile(`(?i)^(?:([^:='"#]*)=)?\s*('.*?'|".*?"|(?:gres/\w+:|[^:#])*)\s*(?::|#.*|$)`)
)

// readFile reads lines of both kinds, so it need not be told which a file has.
func (r *slurmReader) readFile(source config.Source, depth int) {
	if r.files[filepath.Clean(source.Name)] {
		return
	}
	r.files[filepath.Clean(source.Name)] = true
	text, err := source.Text(config.MaxFileBytes)
	if r.failed(err) {
		return
	}
	text = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u3000", " ").Replace(text) // Lines pasted from a web page have these.
	var joined strings.Builder
	at, parent := config.Position{File: source.Name}, "root"
	for i, line := range strings.Split(text+"\n", "\n") {
		if joined.Len() == 0 {
			at.Line = i + 1
		}
		if match := dumpLine.FindStringSubmatch(strings.TrimSpace(line)); match != nil {
			r.readDumpLine(strings.ToLower(match[1]), match[2], &parent, at)
			continue
		}
		line, continues := strings.CutSuffix(strings.TrimRight(confComment.ReplaceAllString(line, "$1"), " \t"), `\`)
		if joined.WriteString(line); continues {
			continue
		}
		line = strings.TrimSpace(joined.String())
		joined.Reset()
		if match := includeLine.FindStringSubmatch(line); match != nil {
			r.include(strings.Trim(match[1], `"`), at, depth)
		} else if line != "" {
			r.readConfLine(line, at)
		}
	}
}

// include looks among the given files, beside the including one, and then where the line says:
// the files are often copies, away from /etc/slurm.
func (r *slurmReader) include(path string, at config.Position, depth int) {
	if depth >= maxIncludeDepth {
		r.fail(at, "files include each other more than %d deep", maxIncludeDepth)
		return
	}
	path = strings.ReplaceAll(path, "%c", r.settings.get("ClusterName").text)
	for _, source := range r.sources {
		if filepath.Base(source.Name) == filepath.Base(path) && source.Name != at.File {
			r.readFile(source, depth+1)
			return
		}
	}
	places := []string{filepath.Join(filepath.Dir(at.File), path)}
	if filepath.IsAbs(path) {
		places = []string{filepath.Join(filepath.Dir(at.File), filepath.Base(path)), path}
	}
	for _, place := range places {
		if r.options.Include == nil || place == filepath.Clean(at.File) {
			continue
		}
		if source, err := r.options.Include(place); err == nil {
			r.readFile(source, depth+1)
			return
		}
	}
	r.warn(at, "%s cannot be read, so nothing in it is carried over; give it as another argument", path)
}

func (r *slurmReader) readConfLine(line string, at config.Position) {
	var pairs [][]string
	for rest := line; strings.TrimSpace(rest) != ""; {
		pair := confPair.FindStringSubmatch(rest)
		switch {
		case pair == nil && len(pairs) == 1 && !strings.HasSuffix(strings.ToLower(pairs[0][1]), "name"):
			pairs[0][2], rest = pairs[0][2]+rest, "" // A command, such as RebootProgram's, has spaces.
		case pair == nil:
			r.fail(at, "%q is neither Key=Value nor a line of sacctmgr dump; mend it, or put # before it", strings.TrimSpace(rest))
			return
		default:
			pairs, rest = append(pairs, pair), rest[len(pair[0]):]
		}
	}
	kind := strings.ToLower(pairs[0][1])
	rec := r.newRecord(kind, strings.Trim(pairs[0][2], `"`), at)
	switch {
	case slices.ContainsFunc(pairs, func(pair []string) bool { return equalsAny(pair[1], "Name", "AutoDetect") }):
		r.warn(at, "gres.conf is not carried over: the GPUs come from Gres= in slurm.conf")
		return
	case equalsAny(kind, "downnodes", "frontendname"):
		r.warn(at, "%s is not carried over", line)
		return
	case !equalsAny(kind, "nodename", "partitionname", "nodeset", "switchname", "blockname"):
		for _, pair := range pairs {
			r.settings.set(pair[1], pair[2], at)
		}
		return
	}
	if rec.name == "" || strings.Contains(rec.name, "=") {
		r.fail(at, "%s needs a name, and then a space before the next key", pairs[0][1])
		return
	}
	if defaults := r.defaults[kind]; defaults != nil {
		for v := range maps.Values(defaults.values) {
			rec.set(v.key, v.text, v.at)
		}
	}
	for _, pair := range pairs[1:] {
		rec.set(pair[1], pair[2], at)
	}
	if strings.EqualFold(rec.name, "DEFAULT") {
		r.defaults[kind] = rec
	} else {
		r.records[kind] = append(r.records[kind], rec)
	}
}

func (r *slurmReader) readDumpLine(kind, rest string, parent *string, at config.Position) {
	rec := r.newRecord(kind, "", at)
	rec.parent = *parent
	for first := true; rest != ""; first = false {
		field := dumpField.FindStringSubmatch(rest)
		key, text := strings.TrimSpace(field[1]), strings.TrimSpace(field[2])
		switch rest = rest[len(field[0]):]; {
		case key != "":
			rec.set(key, text, at)
		case first:
			rec.name = strings.Trim(text, `'" `)
		case text != "":
			r.fail(at, "%q is not Key=Value; put a value in quotes if it holds a colon", text)
		}
	}
	switch {
	case rec.name == "":
		r.fail(at, "this line has no name; write it like Account - 'physics':Fairshare=10")
	case kind == "parent":
		*parent = strings.ToLower(rec.name)
	case kind == "cluster" && len(r.records[kind]) > 0:
		r.fail(at, "this is a second cluster; import one at a time")
	case kind == "qos":
		r.qos[strings.ToLower(rec.name)] = rec
		fallthrough
	default:
		r.records[kind] = append(r.records[kind], rec)
	}
}
