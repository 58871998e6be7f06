package node

// Unprepare ends the waiting workers, and forgets which were asked for.
func (e *Engine) Unprepare() { e.standby.close() }
