package host

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/nvidia"
	"allot.dev/allot/internal/resource"
	"allot.dev/allot/internal/supervisor"
)

// blindAfter is how many looks in a row may fail before the cards take no new work.
const blindAfter = 3

// card is one physical card. It keeps its place in the list whatever nvidia-smi numbers it.
type card struct {
	// GPU is the last that was seen of it.
	nvidia.GPU
	Minor *int `json:"minor,omitempty"`
	NUMA  int  `json:"numa,omitempty"`
	// Links are by the other card's UUID.
	Links  map[string]model.Link `json:"links,omitempty"`
	Slices []nvidia.Device       `json:"slices,omitempty"`
	// Fault is a fatal XID, and Jammed why its slices could not be changed. They last until a reboot or an undrain.
	Fault  string `json:"fault,omitempty"`
	Jammed string `json:"jammed,omitempty"`

	missing bool
	apps    []nvidia.App
}

// trouble says why the card takes no new work, and whether the work that it has is spoilt too.
func (c card) trouble() (why string, spoilt bool) {
	switch {
	case c.Fault != "":
		return c.Fault, true
	case c.missing:
		return "it has vanished from nvidia-smi", true
	case c.Recovery != "":
		return fmt.Sprintf("the driver asks for %q", c.Recovery), nvidia.StopsWork(c.Recovery)
	}
	return c.Jammed, false
}

// among reports whether a list of the configuration names the card at this place.
func (c card) among(names []string, place int) bool {
	return slices.Contains(names, c.UUID) || slices.Contains(names, strconv.Itoa(place))
}

// inventory is what is known of the cards. Its exported fields outlast the server. A copy may be kept,
// since its parts are replaced and never changed.
type inventory struct {
	Boot string `json:"boot"`
	// NextRecord is where the kernel's log has been read to.
	NextRecord uint64 `json:"nextRecord"`
	Cards      []card `json:"cards"`

	// failure is why the last look failed, and failures counts those in a row.
	failure  error
	failures int
	surveyed bool
}

// machine is the node that is discovered.
type machine struct {
	surroundings
	name  model.NodeName
	path  string
	zones int
	base  resource.List
	// watchesXIDs says that the kernel's log could be opened.
	watchesXIDs bool

	// busy is held while the driver is asked or the cards are changed. It guards the fields down to mu.
	busy     sync.Mutex
	lookedAt time.Time
	kernel   *nvidia.KernelLog
	// rebooted is set until the first good look after a start of the machine.
	rebooted bool
	// saved is what the file at path holds.
	saved string

	mu    sync.Mutex
	known inventory
	// forgiven are the places of cards whose faults are to be cleared.
	forgiven []int
}

func newMachine(s surroundings, path string, name model.NodeName) *machine {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(strings.ToLower(host), ".")
	m := &machine{surroundings: s, path: path, name: cmp.Or(name, model.NodeName(host), "localhost"), zones: zoneCount()}
	m.base = resource.List{resource.CPU: resource.Amount(runtime.NumCPU()) * resource.Whole, resource.Memory: totalMemory()}
	if _, size, err := supervisor.DiskSpace(filepath.Dir(path)); err == nil {
		m.base[resource.Storage] = resource.Amount(size)
	}
	if s.smi == nil {
		return m
	}
	data, err := os.ReadFile(path)
	stored := err == nil && json.Unmarshal(data, &m.known) == nil
	if m.rebooted = m.known.Boot != supervisor.BootID(); m.rebooted {
		m.known.Boot, m.known.NextRecord = supervisor.BootID(), 0
		for i := range m.known.Cards {
			c := &m.known.Cards[i]
			c.Fault, c.Jammed, c.Recovery = "", "", ""
		}
	}
	if m.kernel, err = nvidia.OpenKernelLog(s.kernelLog); err == nil {
		m.watchesXIDs = true
		if m.kernel.Next = m.known.NextRecord; !stored {
			m.kernel.XIDs() // Those from before the first server may have been mended long ago.
		}
	}
	return m
}

func (m *machine) close() {
	m.busy.Lock()
	defer m.busy.Unlock()
	if m.kernel != nil {
		_ = m.kernel.Close()
		m.kernel = nil
	}
}

func (m *machine) inventory() inventory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.known
}

// edit replaces the inventory, and stores it if more than the readings has changed. The caller holds busy.
func (m *machine) edit(change func(*inventory)) {
	before := m.inventory()
	after := before
	after.Cards = slices.Clone(before.Cards)
	change(&after)
	m.mu.Lock()
	m.known = after
	m.mu.Unlock()
	if data := after.stored(); string(data) != m.saved && len(after.Cards) > 0 && replaceFile(m.path, data) == nil {
		m.saved = string(data)
	}
}

func (v inventory) stored() []byte {
	v.Cards = slices.Clone(v.Cards)
	for i := range v.Cards {
		c := &v.Cards[i]
		c.Used, c.Busy, c.Watts, c.Celsius = nil, nil, nil, nil
	}
	data, _ := json.Marshal(v)
	return data
}

func replaceFile(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// look brings the inventory up to date, unless a look has begun since the time given.
func (m *machine) look(ctx context.Context, since time.Time) {
	m.busy.Lock()
	defer m.busy.Unlock()
	m.mu.Lock()
	forgiven := m.forgiven
	m.forgiven = nil
	m.mu.Unlock()
	if m.smi == nil || (m.lookedAt.After(since) && len(forgiven) == 0) {
		return
	}
	m.lookedAt = time.Now()
	m.edit(func(v *inventory) {
		for _, place := range forgiven {
			v.Cards[place].Fault, v.Cards[place].Jammed = "", ""
		}
		if err := m.read(ctx, v); err == nil {
			v.failure, v.failures = nil, 0
		} else if ctx.Err() == nil {
			v.failure, v.failures = err, v.failures+1
		}
		m.readXIDs(v)
	})
}

func (m *machine) read(ctx context.Context, v *inventory) error {
	gpus, err := m.smi.GPUs(ctx)
	if errors.Is(err, nvidia.ErrCardLost) {
		gpus, err = m.askEach(ctx, v.Cards, gpus)
	}
	if err != nil {
		return err
	}
	v.match(gpus, m.rebooted)
	m.rebooted = false
	var present []string
	for _, gpu := range gpus {
		present = append(present, gpu.UUID)
	}
	if len(present) == 0 {
		return nil
	}
	if !v.surveyed {
		m.survey(ctx, v)
	}
	m.readSlices(ctx, v)
	if len(present) == len(v.Cards) {
		present = nil
	}
	apps, err := m.smi.Apps(ctx, present...)
	for i := 0; err == nil && i < len(v.Cards); i++ {
		v.Cards[i].apps = slices.DeleteFunc(slices.Clone(apps), func(app nvidia.App) bool { return app.GPU != v.Cards[i].UUID })
	}
	return err
}

// askEach adds the cards that answer by themselves, since one lost card can fail a query of all.
func (m *machine) askEach(ctx context.Context, known []card, gpus []nvidia.GPU) ([]nvidia.GPU, error) {
	for _, c := range known {
		if slices.ContainsFunc(gpus, func(gpu nvidia.GPU) bool { return gpu.UUID == c.UUID }) {
			continue
		}
		one, err := m.smi.GPUs(ctx, c.UUID)
		if err != nil && !errors.Is(err, nvidia.ErrCardLost) {
			return nil, err
		}
		gpus = append(gpus, one...)
	}
	return gpus, nil
}

// match gives each card that was seen its place. A new card takes that of a missing one in the same slot.
func (v *inventory) match(gpus []nvidia.GPU, rebooted bool) {
	seen := func(c card) bool {
		return slices.ContainsFunc(gpus, func(gpu nvidia.GPU) bool { return gpu.UUID == c.UUID })
	}
	// No worker outlasts a reboot, so that is when the places follow nvidia-smi's numbers again.
	if rebooted && !slices.ContainsFunc(v.Cards, func(c card) bool { return !seen(c) }) {
		v.Cards = nil
	}
	for _, gpu := range gpus {
		place := slices.IndexFunc(v.Cards, func(c card) bool { return c.UUID == gpu.UUID })
		if place < 0 {
			if place = slices.IndexFunc(v.Cards, func(c card) bool { return c.Bus == gpu.Bus && !seen(c) }); place < 0 {
				place, v.Cards = len(v.Cards), append(v.Cards, card{})
			}
			v.Cards[place], v.surveyed = card{}, false
		}
		c := &v.Cards[place]
		v.surveyed = v.surveyed && !c.missing && c.Index == gpu.Index
		gpu.Memory, gpu.Reserved = cmp.Or(gpu.Memory, c.Memory), cmp.Or(gpu.Reserved, c.Reserved)
		c.GPU = gpu
	}
	for i := range v.Cards {
		c := &v.Cards[i]
		if c.missing = !seen(*c); c.missing {
			c.Used, c.Busy, c.Watts, c.Celsius, c.apps = nil, nil, nil, nil, nil
		}
	}
}

// survey reads what seldom changes: links, NUMA zones and device numbers. What cannot be read stays as it was.
func (m *machine) survey(ctx context.Context, v *inventory) {
	topology, topologyErr := m.smi.Topology(ctx)
	details, detailsErr := m.smi.Details(ctx)
	v.surveyed = !errors.Is(topologyErr, context.DeadlineExceeded) && !errors.Is(detailsErr, context.DeadlineExceeded)
	rowOf := func(c card) int {
		if c.missing {
			return -1
		}
		return slices.Index(topology.Indexes, c.Index)
	}
	for i := range v.Cards {
		c := &v.Cards[i]
		if at := slices.IndexFunc(details, func(d nvidia.Details) bool { return d.UUID == c.UUID }); at >= 0 {
			c.Minor = details[at].Minor
		}
		if row := rowOf(*c); row >= 0 {
			links := map[string]model.Link{}
			maps.Copy(links, c.Links)
			for _, other := range v.Cards {
				if column := rowOf(other); column >= 0 {
					links[other.UUID] = topology.Links[row][column]
				}
			}
			c.NUMA, c.Links = topology.NUMA[row], links
		}
	}
}

// readSlices follows the MIG devices of the cards that have MIG on.
func (m *machine) readSlices(ctx context.Context, v *inventory) {
	var listed []nvidia.Listed
	if slices.ContainsFunc(v.Cards, func(c card) bool { return c.MIG && !c.missing }) {
		listed, _ = m.smi.List(ctx)
	}
	for i := range v.Cards {
		c := &v.Cards[i]
		at := slices.IndexFunc(listed, func(l nvidia.Listed) bool { return l.UUID == c.UUID })
		switch {
		case !c.MIG:
			c.Slices = nil
		case at >= 0 && !slices.EqualFunc(c.Slices, listed[at].Devices, func(d nvidia.Device, l nvidia.ListedDevice) bool { return d.UUID == l.UUID }):
			c.Slices = m.smi.Devices(ctx, listed[at])
		}
	}
}

func (m *machine) readXIDs(v *inventory) {
	if m.kernel == nil {
		return
	}
	xids := m.kernel.XIDs()
	for _, xid := range xids {
		for i := range v.Cards {
			if c := &v.Cards[i]; c.Bus == xid.Bus {
				c.Fault = cmp.Or(c.Fault, xid.Fault())
			}
		}
	}
	if len(xids) > 0 || v.NextRecord == 0 {
		v.NextRecord = m.kernel.Next
	}
}
