import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Rules like those of managed services. The start of a topic's name picks among them. */
public class TopicPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        Map<String, String> configs = topic.configs();
        if (Long.parseLong(configs.getOrDefault("segment.bytes", "52428800")) < 52428800)
            throw new PolicyViolationException("segment.bytes must be at least 52428800");
        if (topic.topic().startsWith("strict"))
            for (String name : configs.keySet())
                if (name.startsWith("segment.") || name.startsWith("unclean."))
                    throw new PolicyViolationException(name + " cannot be set");
        if (topic.topic().startsWith("closed"))
            throw new PolicyViolationException("Topics are ordered at the front desk");
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
