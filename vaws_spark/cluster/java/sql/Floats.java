package vaws.sql;

import java.nio.*;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.types.*;
import org.apache.spark.unsafe.Platform;

/** Finds the floats in a block of rows, and shows it to the driver as worker/floats.py does. */
class Floats {
  final IntBuffer doubles, singles;

  Floats(int blockBytes) {
    doubles = IntBuffer.allocate(blockBytes / 8);
    singles = IntBuffer.allocate(blockBytes / 4);
  }

  static boolean areIn(DataType type) {
    if (type instanceof UserDefinedType) return areIn(((UserDefinedType) type).sqlType());
    if (type instanceof ArrayType) return areIn(((ArrayType) type).elementType());
    if (type instanceof MapType) return areIn(((MapType) type).keyType()) || areIn(((MapType) type).valueType());
    if (type instanceof StructType) {
      for (StructField field : ((StructType) type).fields()) if (areIn(field.dataType())) return true;
    }
    return type instanceof DoubleType || type instanceof FloatType;
  }

  static byte[] shown(StructType schema, byte[] frame) {
    Floats found = new Floats(frame.length);
    UnsafeRow row = new UnsafeRow(schema.length());
    for (int at = Sealer.HEADER_BYTES; at < frame.length; at += 4 + row.getSizeInBytes()) {
      long address = Platform.BYTE_ARRAY_OFFSET + at;
      row.pointTo(frame, address + 4, Platform.getInt(frame, address));
      found.inStruct(row, schema);
    }
    int doubles = found.doubles.position(), singles = found.singles.position();
    ByteBuffer out = ByteBuffer.allocate(9 + 4 * (doubles + singles) + frame.length);
    out.order(ByteOrder.LITTLE_ENDIAN).put((byte) 'V').putInt(doubles).putInt(singles);
    out.asIntBuffer().put(found.doubles.array(), 0, doubles).put(found.singles.array(), 0, singles);
    System.arraycopy(frame, 0, out.array(), out.capacity() - frame.length, frame.length);
    return out.array();
  }

  void inStruct(UnsafeRow row, StructType type) {
    StructField[] fields = type.fields();
    long first = row.getBaseOffset() + UnsafeRow.calculateBitSetWidthInBytes(fields.length);
    for (int i = 0; i < fields.length; i++) inValue(row, i, fields[i].dataType(), first + 8L * i);
  }

  void inArray(UnsafeArrayData array, DataType type) {
    long first = array.getBaseOffset() + UnsafeArrayData.calculateHeaderPortionInBytes(array.numElements());
    long width = type instanceof FloatType ? 4 : 8;
    for (int i = 0; i < array.numElements(); i++) inValue(array, i, type, first + width * i);
  }

  void inValue(SpecializedGetters whole, int i, DataType type, long address) {
    if (whole.isNullAt(i)) return;
    if (type instanceof UserDefinedType) type = ((UserDefinedType) type).sqlType();
    int offset = (int) (address - Platform.BYTE_ARRAY_OFFSET - Sealer.HEADER_BYTES);
    if (type instanceof DoubleType) {
      doubles.put(offset);
    } else if (type instanceof FloatType) {
      singles.put(offset);
    } else if (type instanceof StructType) {
      inStruct((UnsafeRow) whole.getStruct(i, ((StructType) type).length()), (StructType) type);
    } else if (type instanceof ArrayType) {
      inArray((UnsafeArrayData) whole.getArray(i), ((ArrayType) type).elementType());
    } else if (type instanceof MapType) {
      UnsafeMapData map = (UnsafeMapData) whole.getMap(i);
      inArray(map.keyArray(), ((MapType) type).keyType());
      inArray(map.valueArray(), ((MapType) type).valueType());
    }
  }
}
