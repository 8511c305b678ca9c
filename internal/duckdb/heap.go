package duckdb

/*
#include <stdlib.h>
#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 33)
#include <malloc.h>
static void trim_heap(void) { malloc_trim(0); }
static size_t heap_in_use(void) {
	struct mallinfo2 info = mallinfo2();
	return info.uordblks + info.hblkhd;
}
#else
static void trim_heap(void) {}
static size_t heap_in_use(void) { return 0; }
#endif
*/
import "C"

// HeapBytes returns how much of the C heap is in use, or 0 where the C library does not say. DuckDB keeps
// its plans and its Arrow results there, outside its memory limit.
func HeapBytes() int64 { return int64(C.heap_in_use()) }

// TrimHeap gives the rest back to the system. By itself glibc keeps what each thread once needed.
func TrimHeap() { C.trim_heap() }
