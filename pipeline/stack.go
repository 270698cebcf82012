package pipeline

// growStack gives a new goroutine the stack that a stage which reads a store will need. The runtime
// would get there by doubling it three times, and each time adjust every frame, which costs about
// as much as the read. Here there are hardly any frames yet.
//
//go:noinline
func growStack(index int) byte {
	var frame [10 << 10]byte
	return frame[index] // An index that the compiler cannot know keeps the array.
}
