// Package stages holds ready-made stages, one a file.
//
//	loaders    UserVector, Pool, PoolRecent, Intent
//	sources    Trending, Newest, Similar, SimilarToSeeds, Given, Nearest, List, Popular; package search
//	excluders  DropSeen, Block, BlockListed
//	hydrators  Fetch
//	filters    Where
//	scorers    WeightedSum, Trees, Decay, Dot, Cosine; packages expression and kserve
//	selectors  MaxPer, Keep, Top; Arrange, of ByPool, Pin, Quota, Space, MMR, Explore and NewRule
//	effects    MarkSent
//
// All are safe for concurrent use. A constructor never fails: a mistake such as
// an unknown feature is reported by [pipeline.New], with the stage's name.
package stages

import "github.com/winnowfeed/winnow/pipeline"

func keys(k ...pipeline.Key) []pipeline.Key { return k }

func params(p ...pipeline.Param) []pipeline.Param { return p }
