package doctor

import (
	"time"

	"github.com/gpurun/gpurun/internal/health"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/placement"
)

func readHealth() health.Reports {
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	reports, _ := book.ReadHealth() // checkState says what is wrong with the directory
	return reports
}

func checkMarks(g placement.GPU, reports health.Reports) (findings []Finding) {
	for _, mark := range status.MarksOn(g.UUID, reports) {
		advice := "see 'nvidia-smi -q -d ECC' and dmesg; once it is mended: gpurun clean --failing " + g.Label()
		if mark.ForAll {
			advice += ", as root"
		}
		findings = append(findings, warn("GPU "+g.Label(), status.DescribeMark(mark, time.Now()), advice))
	}
	return findings
}
