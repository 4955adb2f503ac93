package config

import (
	"fmt"
	"strings"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
)

// setMIG applies the value of a mig key: dynamic, off, or the profiles of the card's fixed slices.
func setMIG(card *model.Card, value []string) error {
	switch strings.Join(value, ",") {
	case "":
		return nil
	case "off", "false":
		card.MIG, card.Slices = "", nil
		return nil
	case string(model.MIGDynamic):
		if !placement.CanSlice(*card) {
			return fmt.Errorf("the rules for slicing a card of model %q are not known; set gpuModel to A30, A100, H100, H200 or B200, or list fixed slices", card.Model)
		}
		card.MIG, card.Slices = model.MIGDynamic, nil
		return nil
	}
	slices, err := placement.LayOut(*card, value)
	if err != nil {
		return fmt.Errorf("mig takes dynamic, off or a list of profiles: %w", err)
	}
	card.MIG, card.Slices = model.MIGFixed, slices
	return nil
}
