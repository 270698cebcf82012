package winnow.flink;

import com.datastax.oss.driver.api.core.CqlIdentifier;
import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.CqlSessionBuilder;
import com.datastax.oss.driver.api.core.config.DriverConfigLoader;
import com.datastax.oss.driver.api.core.config.OptionsMap;
import com.datastax.oss.driver.api.core.config.TypedDriverOption;
import com.datastax.oss.driver.api.core.ssl.ProgrammaticSslEngineFactory;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.List;
import org.apache.kafka.common.utils.Utils;

/** Sets up the driver for a {@link Store}. */
final class Sessions {
  private Sessions() {}

  static CqlSession connect(Store.Address address) {
    Plan.Scylla scylla = address.scylla();
    String keyspace = scylla.keyspace();
    CqlSessionBuilder builder = CqlSession.builder()
        .withClassLoader(Store.class.getClassLoader())
        .withConfigLoader(settings(keyspace))
        .withKeyspace(CqlIdentifier.fromInternal(keyspace));
    for (String host : scylla.hosts()) {
      builder.addContactPoint(new InetSocketAddress(Utils.getHost(host), Utils.getPort(host)));
    }
    if (!scylla.datacenter().isEmpty()) {
      builder.withLocalDatacenter(scylla.datacenter());
    }
    Credentials credentials = address.credentials();
    if (!credentials.username().isEmpty()) {
      builder.withAuthCredentials(credentials.username(), credentials.password());
    }
    if (credentials.tls() != null) {
      builder.withSslEngineFactory(new ProgrammaticSslEngineFactory(credentials.sslContext(), null, true));
    }
    return builder.build();
  }

  private static DriverConfigLoader settings(String keyspace) {
    OptionsMap options = OptionsMap.driverDefaults();
    Duration timeout = Duration.ofSeconds(10);
    options.put(TypedDriverOption.LOAD_BALANCING_POLICY_CLASS, "DcInferringLoadBalancingPolicy");
    options.put(TypedDriverOption.REQUEST_CONSISTENCY, "LOCAL_QUORUM");
    options.put(TypedDriverOption.REQUEST_DEFAULT_IDEMPOTENCE, true);
    options.put(TypedDriverOption.REQUEST_TIMEOUT, timeout);
    options.put(TypedDriverOption.CONTROL_CONNECTION_TIMEOUT, timeout);
    options.put(TypedDriverOption.METADATA_SCHEMA_REQUEST_TIMEOUT, timeout);
    options.put(TypedDriverOption.METADATA_SCHEMA_REFRESHED_KEYSPACES, List.of(keyspace));
    options.put(TypedDriverOption.METADATA_SCHEMA_WINDOW, Duration.ofMillis(10));
    options.put(TypedDriverOption.RECONNECTION_MAX_DELAY, Duration.ofSeconds(2));
    // Each subtask has a session of its own, and one thread to feed it.
    options.put(TypedDriverOption.SESSION_LEAK_THRESHOLD, 0);
    options.put(TypedDriverOption.NETTY_IO_SIZE, 1);
    options.put(TypedDriverOption.NETTY_IO_SHUTDOWN_QUIET_PERIOD, 0);
    options.put(TypedDriverOption.NETTY_ADMIN_SHUTDOWN_QUIET_PERIOD, 0);
    return DriverConfigLoader.fromMap(options);
  }
}
