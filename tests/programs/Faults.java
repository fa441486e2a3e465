/** Writes to address 8 from native code, so that the JVM leaves its report. */
public class Faults {
    public static void main(String[] arguments) throws Exception {
        var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        ((sun.misc.Unsafe) field.get(null)).putAddress(8, 7);
    }
}
