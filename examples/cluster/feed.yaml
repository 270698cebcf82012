scylla: {hosts: ["${SCYLLA}"], keyspace: feed, replication: 1}
kafka: {brokers: ["${KAFKA}"], topic: feed.events, partitions: 4, consume: true}
data: data # the ledger, with which this process counts each event once
experiments: experiments.yaml
feature_store: {staleness: 500ms}
server: {http: "localhost:8080", grpc: "localhost:9090", admin: "localhost:9100"}
