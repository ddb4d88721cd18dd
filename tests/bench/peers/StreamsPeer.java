import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.apache.kafka.streams.state.Stores;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.CompressionType;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/**
 * The job in Kafka Streams. One JVM serves many runs, so that the JIT stays warm. It reads commands:
 * "start BOOTSTRAP APP STATE_DIR memory|rocksdb tuned|defaults THREADS AVRO_SCHEMA" and "stop", and answers each.
 */
public final class StreamsPeer {
    private static final String STORE = "visits";
    private static final ObjectMapper MAPPER = new ObjectMapper();

    public static void main(String[] arguments) throws Exception {
        var commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        KafkaStreams streams = null;
        for (String line; (line = commands.readLine()) != null; ) {
            String[] words = line.split("\t");
            if (words[0].equals("start")) {
                boolean tuned = words[5].equals("tuned");
                streams = new KafkaStreams(
                        topology(words[2], words[4].equals("memory"), tuned, words[7]),
                        config(words[1], words[2], words[3], tuned, words[6]));
                streams.start();
            } else {
                streams.close(CloseOptions.groupMembershipOperation(
                        CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
                streams.cleanUp();
                streams = null;
                System.gc();
            }
            System.out.println("done");
        }
    }

    private static Properties config(String bootstrap, String app, String folder, boolean tuned, String threads) {
        var config = new Properties();
        config.put("bootstrap.servers", bootstrap);
        config.put("application.id", app);
        config.put("state.dir", folder);
        config.put("processing.guarantee", "exactly_once_v2");
        config.put("num.stream.threads", threads);
        config.put("consumer.heartbeat.interval.ms", 200); // so that the threads share out the tasks soon
        if (tuned) {
            config.put("commit.interval.ms", 1000);
            config.put("statestore.cache.max.bytes", 512L << 20);
            config.put("rocksdb.config.setter", RoomyRocks.class);
            config.put("poll.ms", 10);
            config.put("producer.transaction.timeout.ms", 60_000);
            config.put("producer.batch.size", 256 << 10);
            config.put("producer.buffer.memory", 128L << 20);
            config.put("consumer.max.poll.records", 5000);
            config.put("buffered.records.per.partition", 20_000);
            config.put("consumer.max.partition.fetch.bytes", 4 << 20);
            config.put("consumer.receive.buffer.bytes", -1);
            config.put("consumer.fetch.max.wait.ms", 20);
            config.put("restore.consumer.max.poll.records", 20_000);
        }
        return config;
    }

    private static Topology topology(String app, boolean inMemory, boolean tuned, String schema) {
        var builder = new StreamsBuilder();
        var supplier = inMemory ? Stores.inMemoryKeyValueStore(STORE) : Stores.persistentKeyValueStore(STORE);
        builder.addStateStore(
                Stores.keyValueStoreBuilder(supplier, Serdes.Bytes(), Serdes.ByteArray()).withCachingEnabled());
        builder.stream("rolls-" + app, Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
                .process(() -> new Parse(tuned, schema))
                .repartition(Repartitioned.with(Serdes.Bytes(), Serdes.ByteArray()).withName("by-gambler"))
                .process(() -> new Decode(tuned), STORE)
                .to(app + ".segments", Produced.with(Serdes.Bytes(), Serdes.ByteArray()));
        return builder.build();
    }

    /**
     * Marks end a backlog. One commit soon after them keeps the long commit interval's idle tail out of the
     * time. A request at each mark would be granted at each, which costs seconds.
     */
    private abstract static class Stage<Key> extends ContextualProcessor<Key, byte[], Bytes, byte[]> {
        private final boolean tuned;
        private boolean sawMark;

        Stage(boolean tuned) {
            this.tuned = tuned;
        }

        @Override
        public void init(ProcessorContext<Bytes, byte[]> context) {
            super.init(context);
            if (!tuned) return;
            context.schedule(Duration.ofMillis(50), PunctuationType.WALL_CLOCK_TIME, now -> {
                if (sawMark) context.commit();
                sawMark = false;
            });
        }

        void saw(Bytes gambler) {
            sawMark |= gambler.get()[0] == 'm';
        }
    }

    /** Events by table in; time, dice and table as bytes, by gambler, out. A bad event is dropped. */
    private static final class Parse extends Stage<byte[]> {
        private final Event event;

        Parse(boolean tuned, String schema) {
            super(tuned);
            event = new Event(schema);
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            if (!event.read(record.value())) return;
            var roll = ByteBuffer.allocate(9 + event.dice + event.table.length);
            roll.putLong(event.time).put((byte) event.dice).put(event.faces, 0, event.dice).put(event.table);
            Bytes key = Bytes.wrap(event.gambler);
            context().forward(new Record<>(key, roll.array(), record.timestamp()));
            saw(key);
        }
    }

    private static final class Decode extends Stage<Bytes> {
        private final Visit visit = new Visit();
        private KeyValueStore<Bytes, byte[]> store;

        Decode(boolean tuned) {
            super(tuned);
        }

        @Override
        public void init(ProcessorContext<Bytes, byte[]> context) {
            super.init(context);
            store = context.getStateStore(STORE);
        }

        @Override
        public void process(Record<Bytes, byte[]> record) {
            var roll = ByteBuffer.wrap(record.value());
            byte[] state = store.get(record.key());
            store.put(record.key(), visit.roll(state, roll.getLong(), roll, found -> emit(record, found)));
            saw(record.key());
        }

        private void emit(Record<Bytes, byte[]> record, Visit.Segment segment) {
            ObjectNode message = MAPPER.valueToTree(segment);
            message.put("gambler_id", new String(record.key().get(), UTF_8));
            int table = 9 + record.value()[8];
            message.putArray("table_ids").add(new String(record.value(), table, record.value().length - table, UTF_8));
            context().forward(record.withValue(message.toString().getBytes(UTF_8)));
        }
    }

    /** Room for every gambler in the memtables and the block cache. Bloom filters are on by default. */
    public static final class RoomyRocks implements RocksDBConfigSetter {
        private final Cache cache = new LRUCache(256L << 20);

        @Override
        public void setConfig(String store, Options options, Map<String, Object> configs) {
            var table = (BlockBasedTableConfig) options.tableFormatConfig();
            options.setTableFormatConfig(table.setBlockCache(cache));
            options.setWriteBufferSize(128L << 20);
            options.setMemtablePrefixBloomSizeRatio(0.02);
            options.setMemtableWholeKeyFiltering(true);
            options.setCompressionType(CompressionType.NO_COMPRESSION);
        }

        @Override
        public void close(String store, Options options) {
            cache.close();
        }
    }
}
