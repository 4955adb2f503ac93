package nvidia

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"allot.dev/allot/internal/model"
)

// Topology is how the cards are joined to each other and to the CPUs. Each list has one entry for each card.
type Topology struct {
	// Indexes are nvidia-smi's numbers of the cards.
	Indexes []int          `json:"indexes"`
	Links   [][]model.Link `json:"links"`
	// CPUs are the nearest, as "0-47,96-143". They may be empty.
	CPUs []string `json:"cpus"`
	// NUMA are the nearest zones. Where nvidia-smi names none, cards with the same CPUs share one.
	NUMA []int `json:"numa"`
}

var (
	cardLabel = regexp.MustCompile(`^GPU(\d+)$`)
	linkForm  = regexp.MustCompile(`^(X|NV\d+|PIX|PXB|PHB|NODE|SYS|SOC|C2C)$`)
)

// ParseTopology reads `nvidia-smi topo -m`, also where its tabs have become spaces.
func ParseTopology(text string) (Topology, error) {
	var t Topology
	var header []string
	var zones []*int
	for _, line := range cleanLines(text) {
		words := strings.Fields(line)
		switch {
		case len(words) == 0 || !cardLabel.MatchString(words[0]):
			continue
		case header == nil:
			header = words
			for _, word := range words {
				if label := cardLabel.FindStringSubmatch(word); label != nil {
					index, _ := strconv.Atoi(label[1])
					t.Indexes = append(t.Indexes, index)
				}
			}
			continue
		}
		place, linked := len(t.Links), 0
		for linked+1 < len(words) && linkForm.MatchString(words[linked+1]) {
			linked++
		}
		if place >= len(t.Indexes) || words[0] != header[place] || linked < len(t.Indexes) || words[1+place] != "X" {
			return Topology{}, fmt.Errorf("the row %s does not fit the header of the matrix", excerpt(line))
		}
		links := make([]model.Link, len(t.Indexes))
		for i := range links {
			links[i] = model.Link(strings.Replace(words[1+i], "SOC", "SYS", 1)) // SOC is the old name.
		}
		cpus, zone := affinity(line, words, linked, header)
		t.Links, t.CPUs, zones = append(t.Links, links), append(t.CPUs, cpus), append(zones, zone)
	}
	if len(t.Indexes) == 0 || len(t.Links) != len(t.Indexes) {
		return Topology{}, fmt.Errorf("no whole matrix of cards in %s", excerpt(text))
	}
	t.NUMA = zonesOf(zones, t.CPUs)
	return t, nil
}

// affinity reads the columns after a row's links. The first of them may be empty.
func affinity(line string, words []string, linked int, header []string) (cpus string, zone *int) {
	tail := words[1+linked:]
	if cells := strings.Split(line, "\t"); len(cells) > linked {
		tail = cells[1+linked:]
	} else if title := strings.Join(header, " "); len(tail) == strings.Count(title, "Affinity")+strings.Count(title, "NUMA ID")-1 {
		tail = append([]string{""}, tail...)
	}
	if len(tail) > 0 && strings.TrimSpace(tail[0]) != "N/A" {
		cpus = strings.TrimSpace(tail[0])
	}
	// Short lists of CPUs are padded with a second tab.
	if rest := strings.Fields(strings.Join(tail[min(1, len(tail)):], " ")); len(rest) > 0 {
		if span := strings.FieldsFunc(rest[0], func(r rune) bool { return r == '-' || r == ',' }); len(span) > 0 {
			zone = number(span[0])
		}
	}
	return cpus, zone
}

func zonesOf(named []*int, cpus []string) []int {
	firstCPU := func(list string) int {
		first, _ := strconv.Atoi(list[:strings.IndexAny(list+",", "-,")])
		return first
	}
	var firsts []int
	for _, list := range cpus {
		firsts = append(firsts, firstCPU(list))
	}
	order := slices.Compact(slices.Sorted(slices.Values(firsts)))
	zones := make([]int, len(named))
	for i, zone := range named {
		zones[i] = model.Value(zone, slices.Index(order, firsts[i]))
	}
	return zones
}
