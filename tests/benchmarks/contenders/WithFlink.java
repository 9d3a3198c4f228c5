import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;
import redis.clients.jedis.Jedis;

/**
 * Flink in one process, with Jackson's streaming parser, heap state and exactly-once checkpoints. Redis gets absolute
 * totals, so a repeated write is harmless. With JOIN set, each impression id counts one impression and one click, and is
 * remembered for two hours of event time, as in betastream.
 */
public class WithFlink {
    static final Duration HOUR = Duration.ofHours(1);

    public static class Event {
        public String ad, impressionId;
        public boolean click;
        public long time;
    }

    static class Parser extends AbstractDeserializationSchema<Event> {
        static final JsonFactory JSON = new JsonFactory();
        final boolean joins = System.getenv("JOIN") != null;

        public Event deserialize(byte[] value) throws IOException {
            Event event = new Event();
            try (JsonParser parser = JSON.createParser(value)) {
                parser.nextToken();
                for (String name; (name = parser.nextFieldName()) != null; ) {
                    parser.nextToken();
                    switch (name) {
                        case "type" -> event.click = parser.getText().equals("click");
                        case "timestamp" -> event.time = Instant.parse(parser.getText()).toEpochMilli();
                        case "impression_id" -> event.impressionId = joins ? parser.getText() : null;
                        case "ad" -> event.ad = idIn(parser);
                        default -> parser.skipChildren();
                    }
                }
            }
            return event;
        }

        static String idIn(JsonParser parser) throws IOException {
            String id = null;
            for (String name; (name = parser.nextFieldName()) != null; ) {
                if (parser.nextToken() == JsonToken.VALUE_STRING && name.equals("id")) id = parser.getText();
                parser.skipChildren();
            }
            return id;
        }
    }

    static class WithoutCopies extends KeyedProcessFunction<String, Event, Event> {
        transient ValueState<Byte> seenKinds;

        public void open(OpenContext context) {
            seenKinds = getRuntimeContext().getState(new ValueStateDescriptor<>("seen", Byte.class));
        }

        public void processElement(Event event, Context context, Collector<Event> out) throws IOException {
            Byte seen = seenKinds.value();
            int kind = event.click ? 2 : 1;
            if (seen == null) context.timerService().registerEventTimeTimer(event.time + HOUR.toMillis());
            else if ((seen & kind) != 0) return;
            seenKinds.update((byte) (seen == null ? kind : seen | kind));
            event.impressionId = null;
            out.collect(event);
        }

        public void onTimer(long time, OnTimerContext context, Collector<Event> out) {
            seenKinds.clear();
        }
    }

    static class ToRedis extends KeyedProcessFunction<String, Event, Void> {
        transient ValueState<long[]> counts;
        transient Map<String, long[]> changed;
        transient Jedis redis;
        long added;

        public void open(OpenContext context) {
            counts = getRuntimeContext().getState(new ValueStateDescriptor<>("counts", long[].class));
            changed = new HashMap<>();
            redis = new Jedis(URI.create(System.getenv("REDIS")));
        }

        public void processElement(Event event, Context context, Collector<Void> out) throws IOException {
            long[] sums = counts.value() == null ? new long[2] : counts.value();
            sums[event.click ? 1 : 0]++;
            counts.update(sums);
            changed.put(event.ad, sums);
            if (added++ == 0) {
                context.timerService().registerProcessingTimeTimer(context.timerService().currentProcessingTime() + 800);
            }
        }

        public void onTimer(long time, OnTimerContext context, Collector<Void> out) {
            Map<String, String> impressions = new HashMap<>(), clicks = new HashMap<>();
            changed.forEach((ad, sums) -> {
                impressions.put(ad, Long.toString(sums[0]));
                if (sums[1] > 0) clicks.put(ad, Long.toString(sums[1]));
            });
            redis.hset("impression", impressions);
            if (!clicks.isEmpty()) redis.hset("click", clicks);
            redis.incrBy("counted", added);
            changed.clear();
            added = 0;
        }
    }

    public static void main(String[] arguments) throws Exception {
        Configuration settings = Configuration.fromMap(Map.of(
            "execution.checkpointing.interval", "10 s",
            "execution.checkpointing.mode", "EXACTLY_ONCE",
            "execution.checkpointing.dir", Path.of("checkpoints").toUri().toString(),
            "state.backend.type", "hashmap",
            "pipeline.object-reuse", "true",
            "pipeline.generic-types", "false"));
        int parallelism = Integer.parseInt(System.getenv("PARALLELISM"));
        StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(parallelism, settings);
        KafkaSource<Event> source = KafkaSource.<Event>builder()
            .setBootstrapServers(System.getenv("BROKER"))
            .setTopics(System.getenv("TOPICS").split(","))
            .setGroupId(System.getenv("GROUP"))
            .setStartingOffsets(OffsetsInitializer.earliest())
            .setProperty("isolation.level", "read_committed")
            .setProperty("max.poll.records", "5000")
            .setValueOnlyDeserializer(new Parser())
            .build();
        DataStream<Event> events;
        if (System.getenv("JOIN") == null) {
            events = flink.fromSource(source, WatermarkStrategy.noWatermarks(), "events");
        } else {
            WatermarkStrategy<Event> watermarks =
                WatermarkStrategy.<Event>forBoundedOutOfOrderness(HOUR).withTimestampAssigner((event, at) -> event.time);
            events = flink.fromSource(source, watermarks, "events").keyBy(event -> event.impressionId).process(new WithoutCopies());
        }
        events.keyBy(event -> event.ad).process(new ToRedis()).sinkTo(new DiscardingSink<>());
        flink.execute();
    }
}
