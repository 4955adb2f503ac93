package config

import (
	"fmt"
	"regexp"
	"strings"

	"allot.dev/allot/internal/model"
)

var sliceName = regexp.MustCompile(`^([1-8]c\.)?[1-8]g\.[1-9]\d{0,3}gb([+-][a-z.]+)?$`)

// setMIG applies the value of a mig key: dynamic, off, or the profiles of the card's fixed slices.
func setMIG(card *model.Card, value []string) error {
	switch strings.Join(value, ",") {
	case "":
		return nil
	case "off", "false":
		card.MIG, card.Slices = "", nil
		return nil
	case string(model.MIGDynamic):
		card.MIG, card.Slices = model.MIGDynamic, nil
		return nil
	}
	card.MIG, card.Slices = model.MIGFixed, nil
	for i, profile := range value {
		if !sliceName.MatchString(profile) {
			return fmt.Errorf("mig %q is unknown; write dynamic, off, or a list of profiles such as [3g.40gb, 1g.10gb]", profile)
		}
		card.Slices = append(card.Slices, model.Slice{Profile: profile, Start: i})
	}
	return nil
}
