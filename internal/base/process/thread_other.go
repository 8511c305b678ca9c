//go:build !linux

package process

// lowerPriority does nothing where a priority belongs to the whole process.
func lowerPriority() {}
