import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.Stores;
import redis.clients.jedis.Jedis;

/**
 * Kafka Streams with exactly_once_v2. Counts live in a cached in-memory store, and Redis gets absolute totals, so a
 * repeated write is harmless. The topic is keyed by ad, which spares it a repartition.
 */
public class WithKafkaStreams {
    static final JsonFactory JSON = new JsonFactory();

    static boolean isClick(byte[] value) {
        try (JsonParser parser = JSON.createParser(value)) {
            boolean click = false;
            parser.nextToken();
            for (String name; (name = parser.nextFieldName()) != null; ) {
                parser.nextToken();
                click |= name.equals("type") && parser.getText().equals("click");
            }
            return click;
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    static byte[] add(String ad, byte[] event, byte[] counts) {
        ByteBuffer sums = ByteBuffer.wrap(counts.clone());
        int at = isClick(event) ? 8 : 0;
        return sums.putLong(at, sums.getLong(at) + 1).array();
    }

    static class ToRedis implements Processor<String, byte[], Void, Void> {
        final Jedis redis = new Jedis(URI.create(System.getenv("REDIS")));
        final Map<String, String> impressions = new HashMap<>(), clicks = new HashMap<>();
        final Map<String, Long> written = new HashMap<>();
        long added;

        public void init(ProcessorContext<Void, Void> context) {
            context.schedule(Duration.ofMillis(200), PunctuationType.WALL_CLOCK_TIME, now -> flush());
        }

        public void process(Record<String, byte[]> record) {
            ByteBuffer sums = ByteBuffer.wrap(record.value());
            long total = sums.getLong(0) + sums.getLong(8);
            Long before = written.put(record.key(), total);
            added += total - (before == null ? 0 : before);
            impressions.put(record.key(), Long.toString(sums.getLong(0)));
            if (sums.getLong(8) > 0) clicks.put(record.key(), Long.toString(sums.getLong(8)));
        }

        void flush() {
            if (!impressions.isEmpty()) redis.hset("impression", impressions);
            if (!clicks.isEmpty()) redis.hset("click", clicks);
            redis.incrBy("counted", added);
            impressions.clear();
            clicks.clear();
            added = 0;
        }
    }

    public static void main(String[] arguments) {
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(System.getenv("TOPICS"), Consumed.with(Serdes.String(), Serdes.ByteArray()))
            .groupByKey()
            .aggregate(() -> new byte[16], WithKafkaStreams::add,
                Materialized.<String, byte[]>as(Stores.inMemoryKeyValueStore("counts"))
                    .withKeySerde(Serdes.String()).withValueSerde(Serdes.ByteArray()))
            .toStream()
            .process(ToRedis::new);
        Properties settings = new Properties();
        settings.putAll(Map.of(
            "application.id", System.getenv("GROUP"),
            "bootstrap.servers", System.getenv("BROKER"),
            "processing.guarantee", "exactly_once_v2",
            "commit.interval.ms", "1000",
            "statestore.cache.max.bytes", "134217728",
            "max.poll.records", "10000",
            "state.dir", "state"));
        new KafkaStreams(builder.build(), settings).start();
    }
}
