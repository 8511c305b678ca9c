// Package disk stands between a server's process and its disk, for tests. It sees the calls that the
// process makes, from Go, SQLite or DuckDB alike, and can fail them or work out what a power cut would leave.
package disk

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/flightlake/flightlake/internal/storage/localio"
)

const wrapperArgument = "--become-watched"

// Call is a system call that has not yet run.
type Call struct {
	Name, Path string
}

// watched says of each call whether it takes a directory and a name, or else a descriptor.
var watched = map[int32]struct {
	name   string
	byName bool
}{
	unix.SYS_FSYNC: {"sync", false}, unix.SYS_FDATASYNC: {"sync", false}, unix.SYS_WRITE: {"write", false}, unix.SYS_PWRITE64: {"write", false},
	unix.SYS_OPENAT: {"open", true}, unix.SYS_MKDIRAT: {"mkdir", true}, unix.SYS_RENAMEAT: {"rename", true},
	unix.SYS_LINKAT: {"link", true}, unix.SYS_UNLINKAT: {"unlink", true},
}

// notification and response are the kernel's seccomp_notif and seccomp_notif_resp.
type notification struct {
	id        uint64
	thread, _ uint32
	number    int32
	_         uint32
	_         uint64
	arguments [6]uint64
}

type response struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// Watch returns a wrapper for one command. Each of its calls under root waits for decide, one at a
// time, and fails with the result unless that is zero. It needs Linux 5.19, and no privileges.
func Watch(t testing.TB, root string, decide func(Call) syscall.Errno) (wrapper []string) {
	t.Helper()
	dir, err := os.MkdirTemp("", "watch") // A test's own directory can be too long for a socket.
	require.NoError(t, err)
	address := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(dir, "socket")}
	socket, err := net.ListenUnixgram(address.Net, address)
	require.NoError(t, err)
	done := make(chan error, 1)
	go func() { done <- supervise(socket, root, decide) }()
	t.Cleanup(func() { require.NoError(t, errors.Join(socket.Close(), <-done, os.RemoveAll(dir))) })
	self, err := os.Executable()
	require.NoError(t, err)
	return []string{self, wrapperArgument, address.Name}
}

// The wrapper is the test's own binary, since a filter can only be put on oneself.
func init() {
	if len(os.Args) > 3 && os.Args[1] == wrapperArgument {
		log.Fatalf("watch %s: %v", os.Args[3], becomeWatched(os.Args[2], os.Args[3:]))
	}
}

func becomeWatched(address string, command []string) error {
	runtime.LockOSThread()
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for number := range watched {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: uint32(number), Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err = errors.Join(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return err
	}
	// Without the second flag, each of Go's signals would start a call anew.
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
	if errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	if err := unix.Sendmsg(socket, []byte{0}, unix.UnixRights(int(listener)), &unix.SockaddrUnix{Name: address}, 0); err != nil {
		return err
	}
	return unix.Exec(command[0], command, os.Environ())
}

// supervise answers calls until the process has ended.
func supervise(socket *net.UnixConn, root string, decide func(Call) syscall.Errno) error {
	listener, err := receiveDescriptor(socket)
	if err != nil {
		return err
	}
	defer unix.Close(listener)
	for {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || ready[0].Revents&unix.POLLIN == 0 {
			return err
		}
		var n notification
		if control(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) != 0 {
			continue // A signal took the call back.
		}
		answer := response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		if path := n.path(); localio.Within(path, root) {
			if errno := decide(Call{watched[n.number].name, path}); errno != 0 {
				answer = response{id: n.id, errno: -int32(errno)}
			}
		}
		for control(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer)) == unix.EINTR {
		}
	}
}

func control(descriptor int, request uintptr, argument unsafe.Pointer) syscall.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(descriptor), request, uintptr(argument))
	return errno
}

func receiveDescriptor(socket *net.UnixConn) (int, error) {
	rights := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := socket.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(rights[:n])
	if err != nil {
		return 0, err
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return descriptors[0], nil
}

// path returns what a call is about, or nothing of use if the process has died.
func (n *notification) path() string {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", n.thread, int32(n.arguments[0])))
	if !watched[n.number].byName {
		return path
	}
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", n.thread))
	if err != nil {
		return ""
	}
	defer memory.Close()
	name := make([]byte, unix.PathMax)
	_, _ = memory.ReadAt(name, int64(n.arguments[1])) // It stops early at the end of a mapping.
	if name, _, _ = bytes.Cut(name, []byte{0}); filepath.IsAbs(string(name)) {
		return string(name)
	}
	return filepath.Join(path, string(name))
}
