package duckdb

// #include "api.h"
import "C"

import "context"

// TrackProgress makes the connection estimate how far each of its statements has come.
func (conn *Conn) TrackProgress(ctx context.Context) error {
	for _, setting := range []string{"enable_progress_bar_print = false", "enable_progress_bar = true"} {
		if _, err := conn.Exec(ctx, "SET SESSION "+setting, nil); err != nil {
			return err
		}
	}
	return nil
}

// Progress returns that estimate, from 0 to 1, or 0 without one. Any goroutine can ask, until Close.
func (conn *Conn) Progress() float64 {
	var percent C.double
	var done, total C.uint64_t
	if C.duckdb_v2_connection_progress_get(conn.handle, &percent, &done, &total, nil) != 0 || !(percent > 0) {
		return 0
	}
	return min(float64(percent)/100, 1)
}
