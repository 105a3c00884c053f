import com.yahoo.labs.samoa.instances.*;
import java.nio.*;
import java.nio.file.*;
import java.util.*;
import moa.classifiers.trees.FIMTDD;

/** Times MOA's FIMTDD on a file of doubles, target last. Prints seconds and MAE. */
public class MoaPeer {
    public static void main(String[] arguments) throws Exception {
        DoubleBuffer numbers = ByteBuffer.wrap(Files.readAllBytes(Path.of(arguments[0]))).asDoubleBuffer();
        int features = Integer.parseInt(arguments[1]);
        List<Attribute> attributes = new ArrayList<>();
        for (int i = 0; i <= features; i++) attributes.add(new Attribute("a" + i));
        InstancesHeader header = new InstancesHeader(new Instances("rows", attributes, 0));
        header.setClassIndex(features);
        List<Instance> rows = new ArrayList<>();
        while (numbers.hasRemaining()) {
            double[] values = new double[features + 1];
            numbers.get(values);
            Instance row = new DenseInstance(1.0, values);
            row.setDataset(header);
            rows.add(row);
        }
        for (int warmUp = 0; warmUp < 2; warmUp++) run(header, rows.subList(0, Math.min(rows.size(), 100_000)));
        long start = System.nanoTime();
        double error = run(header, rows);
        System.out.println((System.nanoTime() - start) / 1e9 + " " + error);
    }

    static double run(InstancesHeader header, List<Instance> rows) {
        FIMTDD tree = new FIMTDD();
        tree.getOptions().setViaCLIString("-s VarianceReductionSplitCriterion");
        tree.setModelContext(header);
        tree.prepareForUse();
        double error = 0;
        for (Instance row : rows) {
            error += Math.abs(tree.getVotesForInstance(row)[0] - row.classValue());
            tree.trainOnInstance(row);
        }
        return error / rows.size();
    }
}
