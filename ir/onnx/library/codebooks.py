"""Prints the codebooks of GGUF's formats as C++, from ONNX's reference: codebooks.py PATH_OF/_gguf_codebooks.py."""

import runpy
import sys


def main() -> None:
    print("#pragma once\nnamespace gguf {")
    for name, (width, values, bits, digits) in runpy.run_path(sys.argv[1])["CODEBOOKS"].items():
        entries = [values[(byte >> low) % (1 << bits)] for byte in bytes.fromhex(digits) for low in range(0, 8, bits)]
        title = "".join(word.capitalize() for word in name.split("_"))
        print(f"inline constexpr float k{title}[][{width}] = {{{','.join(map(str, entries))}}};")
    print("}")


if __name__ == "__main__":
    main()
