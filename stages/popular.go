package stages

// Popular is the fallback that keeps pages full. It walks the whole catalogue in the
// order of a ranked all-time counter, as far as later stages need.
func Popular(features Rankings, counter string) Source {
	return Trending(features, counter).As("popular")
}
