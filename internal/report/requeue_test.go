package report

import (
	"testing"

	"allot.dev/allot/internal/model"
)

func TestARenewalOrAWindowIsNoEvictionAndNoEnd(t *testing.T) {
	for _, cause := range []model.Cause{model.CauseTimeLimit, model.CauseWindow} {
		ledger, meter := NewLedger(1), NewMeter(0)
		for hour, e := range []model.Event{
			{State: model.Pending}, {State: model.Allocated, GPUs: model.One}, {State: model.Preempting, GPUs: model.One, Cause: cause},
			{State: model.Reclaimed, Cause: cause}, {State: model.Pending, Cause: cause}, {State: model.Allocated, GPUs: model.One}, {State: model.Succeeded},
		} {
			e.Time, e.ID, e.Queue = model.Time(hour)*model.Time(model.Hour), "j", "q"
			ledger.Add(&e)
			meter.Add(&e, Terms{Checkpoint: true})
		}
		j := ledger.Job("j")
		if j.Evictions != 0 || j.Lost != 0 || j.Done != 2*model.Hour || j.Allocated != 3*model.GPUHour {
			t.Errorf("%s: got %+v", cause, j)
		}
		if total := meter.PeekAll(j.Ended).Usage(View{}).Total; total.Evictions != 0 || total.Allocated != 3 {
			t.Errorf("%s: got %+v", cause, total)
		}
	}
}
