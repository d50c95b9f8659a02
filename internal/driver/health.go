package driver

import (
	"encoding/binary"
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// The recovery actions that leave a card fit for work.
const (
	noAction = 0
	// The IMEX daemon has died. Only allocations across nodes fail.
	restartIMEX = 5
)

// healthFigures reads the card's recovery action and its uncorrected ECC errors, in one call.
func (u *unit) healthFigures() (needsReset bool, eccErrors int64) {
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}, {FieldId: nvml.FI_DEV_ECC_DBE_VOL_TOTAL}}
	if !u.lib.has("nvmlDeviceGetFieldValues") || u.card.GetFieldValues(fields) != nvml.SUCCESS {
		return false, unknown
	}
	action := numberIn(fields[0])
	return action != unknown && action != noAction && action != restartIMEX, numberIn(fields[1])
}

func numberIn(field nvml.FieldValue) int64 {
	number := binary.NativeEndian.Uint64(field.Value[:])
	if nvml.ValueType(field.ValueType) == nvml.VALUE_TYPE_UNSIGNED_INT {
		number = uint64(binary.NativeEndian.Uint32(field.Value[:]))
	}
	if nvml.Return(field.NvmlReturn) != nvml.SUCCESS || number > math.MaxInt64 {
		return unknown
	}
	return int64(number)
}
