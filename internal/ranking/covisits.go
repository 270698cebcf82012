package ranking

// The sizes of the recent and similar lists.
const (
	// RecentLength is the most items in a user's recent list.
	RecentLength = 50
	// Pairings is how many of the user's recent items an item meets when it becomes one.
	Pairings = 20
	// SimilarLength is the most items in a similar list.
	SimilarLength = 200
)
