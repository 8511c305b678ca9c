package process

import "syscall"

func lowerPriority() {
	if thread := syscall.Gettid(); thread != syscall.Getpid() { // Go keeps the first thread, whatever is done to it.
		_ = syscall.Setpriority(syscall.PRIO_PROCESS, thread, 10) // It fails if the priority is lower already.
	}
}
