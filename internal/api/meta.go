package api

// Meta says where a statement's rows came from. It is complete once the rows are read or closed.
type Meta struct {
	// Total counts the rows returned, or affected by Exec.
	Total int
	// Sources names the members that answered, in member order. A member without a name goes by its index.
	Sources []string
	// FailedSources names the members that partialResults went on without.
	FailedSources []string
}
