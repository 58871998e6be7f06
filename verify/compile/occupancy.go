package compile

// reservedShared is the shared memory that the driver takes for each block, from sm80 on.
const reservedShared = 1 << 10

// A multiprocessor holds the limits of one, from the CUDA programming guide and cuda_occupancy.h.
type multiprocessor struct {
	warps, blocks    int
	shared, reserved int // bytes
}

func multiprocessorOf(capability int) multiprocessor {
	switch capability {
	case 70, 72:
		return multiprocessor{64, 32, 96 << 10, 0}
	case 75:
		return multiprocessor{32, 16, 64 << 10, 0}
	case 80:
		return multiprocessor{64, 32, 164 << 10, reservedShared}
	case 86:
		return multiprocessor{48, 16, 100 << 10, reservedShared}
	case 87:
		return multiprocessor{48, 16, 164 << 10, reservedShared}
	case 90, 100, 103:
		return multiprocessor{64, 32, 228 << 10, reservedShared}
	case 101, 110:
		return multiprocessor{48, 24, 228 << 10, reservedShared}
	}
	return multiprocessor{48, 24, 100 << 10, reservedShared}
}

// sharedLimit is the most shared memory that one block may ask for.
func (m multiprocessor) sharedLimit() int { return m.shared - m.reserved }

// occupancy returns the share of the multiprocessor's warps that a kernel can keep resident.
// If the number of threads in a block is 0, it takes the best.
func (m multiprocessor) occupancy(threads, registers, shared int) (best float64) {
	if threads == 0 {
		for threads := 32; threads <= 1024; threads += 32 {
			best = max(best, m.occupancy(threads, registers, shared))
		}
		return best
	}
	roundUp := func(n, unit int) int { return max(1, (n+unit-1)/unit) * unit }
	warps := roundUp(threads, 32) / 32
	// The register file has four parts, and a warp's registers lie in one.
	byRegisters := 4 * (16384 / roundUp(32*registers, 256)) / warps
	blocks := min(m.blocks, m.warps/warps, byRegisters, m.shared/roundUp(shared+m.reserved, 128))
	return float64(blocks*warps) / float64(m.warps)
}
