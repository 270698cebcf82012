// Package winnow runs a whole feed service: one call opens its stores, builds its feeds
// and serves them over JSON and gRPC.
//
//	svc, err := winnow.Open(ctx, winnow.Config{Data: "data"},
//		winnow.Feed("home", func(env winnow.Env) []pipeline.Stage {
//			return []pipeline.Stage{
//				stages.Popular(env.Features, "events_all"),
//				stages.DropSeen(env.History),
//				stages.Top(),
//				stages.MarkSent(env.History),
//			}
//		}))
//	if err != nil {
//		return err
//	}
//	return svc.Run(ctx)
//
// # Feeds
//
// A feed is a named list of stages. Sources offer candidates, and later stages filter,
// score and select them. Package stages has ready-made ones, and package pipeline has what
// you need to write your own. Write a feed in Go with [Feed], or in the YAML of a config,
// where [Stage] and [Rule] make your own code available. One service can have both kinds.
// Its feeds share one history, so an item that one has sent is not repeated by another.
//
// # Config
//
// A [Config] holds all that is not code. Fill it in Go, or read it with [LoadConfig]. With
// only a data folder the service needs no other server. Setting [Config.Scylla] and
// [Config.Kafka] moves the same feeds to a cluster, where [Migrate] creates the tables and
// topics and [OpenIngester] counts the events. When the config's file changes, the feeds
// are reloaded and no request is dropped.
//
// # The service
//
// A [Service] takes in events, runs experiments and logs their exposures, deletes expired
// data, and sheds load when it must. Its admin port has metrics, profiles and a page that
// shows its health and explains any user's feed. [Route] adds HTTP routes of your own behind the same
// authentication and limits. [Service.Run] serves until its context ends, lets requests
// finish, and closes everything in the right order. In an fx application, [Module] does so.
//
// # Tools
//
// [Check] finds the faults of a config without reaching any server. [Import] loads files of
// past events, and [Replay] judges a feed on them. [OpenStores] gives a batch job the
// service's data. The winnow command is a thin caller of these.
package winnow
