package nvidia

import (
	"encoding/xml"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"allot.dev/allot/internal/resource"
)

// Listed is one card of `nvidia-smi -L`.
type Listed struct {
	Index   int            `json:"index"`
	Name    string         `json:"name"`
	UUID    string         `json:"uuid"`
	Devices []ListedDevice `json:"devices,omitempty"`
}

// ListedDevice is one MIG device of `nvidia-smi -L`.
type ListedDevice struct {
	Index   int    `json:"index"`
	Profile string `json:"profile"`
	UUID    string `json:"uuid"`
}

var (
	listedCard   = regexp.MustCompile(`^\s*GPU\s+(\d+): (.*) \(UUID: ([^)]+)\)`)
	listedDevice = regexp.MustCompile(`^\s*MIG\s+(\S+)\s+Device\s+(\d+): \(UUID: ([^)]+)\)`)
	instanceRow  = regexp.MustCompile(`^\|\s+(\d+)\s+MIG\s+(\S+)\s+\d+\s+(\d+)\s+(\d+):(\d+)\s*\|`)
	placementRow = regexp.MustCompile(`^GPU\s+(\d+)\s+Profile ID\s+(\d+)\s+Placements?\s*:\s*\{([\d,\s]*)\}:(\d+)`)
)

// whole reads digits that a pattern has matched.
func whole(digits string) int {
	n, _ := strconv.Atoi(strings.TrimSpace(digits))
	return n
}

// ParseList reads `nvidia-smi -L`.
func ParseList(text string) ([]Listed, error) {
	var cards []Listed
	for _, line := range cleanLines(text) {
		if m := listedCard.FindStringSubmatch(line); m != nil {
			cards = append(cards, Listed{Index: whole(m[1]), Name: m[2], UUID: m[3]})
		} else if m := listedDevice.FindStringSubmatch(line); m != nil && len(cards) > 0 {
			card := &cards[len(cards)-1]
			card.Devices = append(card.Devices, ListedDevice{Index: whole(m[2]), Profile: m[1], UUID: m[3]})
		}
	}
	if len(cards) == 0 {
		return nil, fmt.Errorf("no card is listed in %s", excerpt(text))
	}
	return cards, nil
}

// Instance is one GPU instance: a run of a card's memory slots.
type Instance struct {
	Card    int    `json:"card"`
	ID      int    `json:"id"`
	Profile string `json:"profile"`
	Start   int    `json:"start"`
	Size    int    `json:"size"`
}

// ParseInstances reads `nvidia-smi mig -lgi`.
func ParseInstances(text string) []Instance {
	var instances []Instance
	for _, line := range cleanLines(text) {
		if m := instanceRow.FindStringSubmatch(line); m != nil {
			instances = append(instances, Instance{Card: whole(m[1]), Profile: m[2], ID: whole(m[3]), Start: whole(m[4]), Size: whole(m[5])})
		}
	}
	return instances
}

// Placements is where the instances of one profile may lie on one card.
type Placements struct {
	Card      int   `json:"card"`
	ProfileID int   `json:"profileId"`
	Starts    []int `json:"starts"`
	Size      int   `json:"size"`
}

// ParsePlacements reads `nvidia-smi mig -lgipp`.
func ParsePlacements(text string) ([]Placements, error) {
	var all []Placements
	for _, line := range cleanLines(text) {
		if m := placementRow.FindStringSubmatch(line); m != nil {
			p := Placements{Card: whole(m[1]), ProfileID: whole(m[2]), Size: whole(m[4])}
			for start := range strings.FieldsSeq(strings.ReplaceAll(m[3], ",", " ")) {
				p.Starts = append(p.Starts, whole(start))
			}
			all = append(all, p)
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("no placements in %s", excerpt(text))
	}
	return all, nil
}

// Details is what only `nvidia-smi -q -x` tells of one card.
type Details struct {
	UUID string `json:"uuid"`
	Name string `json:"name"`
	// Minor is the N of /dev/nvidiaN, which is not the card's index.
	Minor   *int             `json:"minor,omitempty"`
	Memory  *resource.Amount `json:"memory,omitempty"`
	Devices []DeviceDetails  `json:"devices,omitempty"`
}

// DeviceDetails ties a MIG device to its GPU instance and compute instance.
type DeviceDetails struct {
	Index    int              `json:"index"`
	Instance int              `json:"instance"`
	Compute  int              `json:"compute"`
	Memory   *resource.Amount `json:"memory,omitempty"`
}

// ParseDetails reads `nvidia-smi -q -x`.
func ParseDetails(text string) ([]Details, error) {
	var log struct {
		XMLName xml.Name `xml:"nvidia_smi_log"`
		GPUs    []struct {
			UUID    string `xml:"uuid"`
			Name    string `xml:"product_name"`
			Minor   string `xml:"minor_number"`
			Memory  string `xml:"fb_memory_usage>total"`
			Devices []struct {
				Index    string `xml:"index"`
				Instance string `xml:"gpu_instance_id"`
				Compute  string `xml:"compute_instance_id"`
				Memory   string `xml:"fb_memory_usage>total"`
			} `xml:"mig_devices>mig_device"`
		} `xml:"gpu"`
	}
	// The document has users' process names in it as they are, so one of them must not spoil it.
	decoder := xml.NewDecoder(strings.NewReader(processNames.ReplaceAllString(text, "")))
	decoder.Strict = false
	if err := decoder.Decode(&log); err != nil {
		return nil, fmt.Errorf("%w, in %s", err, excerpt(text))
	}
	var cards []Details
	for _, gpu := range log.GPUs {
		card := Details{UUID: strings.TrimSpace(gpu.UUID), Name: strings.TrimSpace(gpu.Name), Minor: number(gpu.Minor), Memory: mebibytes(gpu.Memory)}
		for _, d := range gpu.Devices {
			card.Devices = append(card.Devices, DeviceDetails{Index: whole(d.Index), Instance: whole(d.Instance), Compute: whole(d.Compute), Memory: mebibytes(d.Memory)})
		}
		cards = append(cards, card)
	}
	return cards, nil
}

var processNames = regexp.MustCompile(`(?s)<process_name>.*?</process_name>`)
