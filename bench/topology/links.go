package main

import (
	"fmt"
	"io"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"allot.dev/allot/bench/internal/measure"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/nvidia"
	"allot.dev/allot/internal/placement"
	"allot.dev/allot/internal/resource"
)

// mostCards keeps brute force quick: it tries every set among every set of free cards.
const mostCards = 12

func reportLinks(out io.Writer, paths []string) error {
	fmt.Fprintln(out, "links: requests of every size, with every set of cards free")
	rows := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(rows, "  topology\tcards\trequests\tequal to brute force")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		t, err := nvidia.ParseTopology(string(text))
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		} else if len(t.Links) > mostCards {
			return fmt.Errorf("%s has %d cards, and brute force can try at most %d", path, len(t.Links), mostCards)
		}
		equal, all := checkLinks(t)
		fmt.Fprintf(rows, "  %s\t%d\t%d\t%d\t%s\n", filepath.Base(path), len(t.Links), all, equal, measure.Verdict(equal == all))
	}
	fmt.Fprintln(rows)
	return rows.Flush()
}

// gradeSets grades every set of cards. Larger is better, first entry first: pairs on NVLink, their links, nearness on
// PCIe, and pairs in one NUMA zone.
func gradeSets(t nvidia.Topology) [][]int {
	grades := make([][]int, 1<<len(t.Links))
	grades[0] = make([]int, 4)
	for set := 1; set < len(grades); set++ {
		card, rest := bits.TrailingZeros(uint(set)), set&(set-1)
		grade := slices.Clone(grades[rest])
		for other, link := range t.Links[card] {
			if rest>>other&1 == 0 {
				continue
			}
			var links int
			if _, err := fmt.Sscanf(string(link), "NV%d", &links); err == nil {
				grade[0], grade[1] = grade[0]+1, grade[1]+links
			}
			grade[2] += map[model.Link]int{"NODE": 1, "PHB": 2, "PXB": 3, "PIX": 4}[link]
			if t.NUMA[card] == t.NUMA[other] {
				grade[3]++
			}
		}
		grades[set] = grade
	}
	return grades
}

func checkLinks(t nvidia.Topology) (equal, all int) {
	c, grades := placement.New(resource.NewRegistry()), gradeSets(t)
	for free := 1; free < len(grades); free++ {
		node := model.Node{Name: "n", Links: t.Links, Cards: make([]model.Card, len(t.Links))}
		for i := range node.Cards {
			if node.Cards[i].NUMA = t.NUMA[i]; free>>i&1 == 0 {
				node.Cards[i].Out = model.CardDrained
			}
		}
		n, best := c.SetNode(node), make([][]int, bits.OnesCount(uint(free))+1)
		for set := free; set != 0; set = (set - 1) & free {
			if count := bits.OnesCount(uint(set)); slices.Compare(grades[set], best[count]) > 0 {
				best[count] = grades[set]
			}
		}
		for count := 1; count < len(best); count++ {
			shape, _ := c.Shape(model.Shape{Resources: resource.List{resource.GPU: resource.Amount(count) * resource.Whole}}, "")
			chosen := 0
			for _, card := range c.PlaceOn(n, shape, running).Placement().GPUs {
				chosen |= 1 << card
			}
			if all++; bits.OnesCount(uint(chosen&free)) == count && slices.Equal(grades[chosen], best[count]) {
				equal++
			}
		}
	}
	return equal, all
}
