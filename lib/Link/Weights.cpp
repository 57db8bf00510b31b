// Weights go straight from their recipes to disk, behind a header written here.
#include "Link/Lld.h"

#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Support/BLAKE3.h"

namespace tensorc::link {
using namespace llvm::ELF;

static constexpr uint64_t PageSize = 4096;
static constexpr StringRef WeightsSection = ".tensorc.weights";

template <typename T> static StringRef bytesOf(const T &Record) {
  return {reinterpret_cast<const char *>(&Record), sizeof Record};
}

void writeObject(StringRef Section, bool IsCode, ArrayRef<StringRef> Symbols,
                 int64_t Size, const codegen::WeightStream &Contents,
                 raw_ostream &OS) {
  enum : uint8_t { Null, Data, SymbolTable, Names, StackNote, SectionCount };
  std::string Strings(1, '\0');
  auto Intern = [&](StringRef Text) {
    Strings += Text.str() + '\0';
    return static_cast<Elf64_Word>(Strings.size() - Text.size() - 1);
  };
  std::string Table(sizeof(Elf64_Sym), '\0');
  for (StringRef Name : Symbols) {
    Elf64_Sym Symbol{Intern(Name),
                     0,
                     static_cast<uint8_t>(IsCode ? STV_DEFAULT : STV_HIDDEN),
                     Data,
                     0,
                     static_cast<Elf64_Xword>(Size)};
    Symbol.setBindingAndType(STB_GLOBAL, IsCode ? STT_FUNC : STT_OBJECT);
    Table += bytesOf(Symbol);
  }

  std::array<Elf64_Shdr, SectionCount> Sections{};
  uint64_t TableAt = sizeof(Elf64_Ehdr) + sizeof Sections;
  uint64_t NamesAt = TableAt + Table.size();
  Sections[SymbolTable] = {
      Intern(".symtab"), SHT_SYMTAB, 0, 0, TableAt,
      Table.size(),      Names,      1, 8, sizeof(Elf64_Sym)};
  Sections[StackNote] = {
      Intern(".note.GNU-stack"), SHT_PROGBITS, 0, 0, NamesAt, 0, 0, 0, 1, 0};
  Sections[Data] = {Intern(Section),
                    SHT_PROGBITS,
                    SHF_ALLOC | (IsCode ? SHF_EXECINSTR : 0U),
                    0,
                    0,
                    static_cast<Elf64_Xword>(Size),
                    0,
                    0,
                    Size >= int64_t{PageSize} ? PageSize
                                              : uint64_t{MemoryAlignment},
                    0};
  Elf64_Word NamesName = Intern(".strtab");
  Sections[Names] = {NamesName,      SHT_STRTAB, 0, 0, NamesAt,
                     Strings.size(), 0,          0, 1, 0};
  Sections[Data].sh_offset =
      llvm::alignTo(NamesAt + Strings.size(), MemoryAlignment);

  Elf64_Ehdr Header{{0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                    ET_REL,
                    EM_X86_64,
                    EV_CURRENT,
                    0,
                    0,
                    sizeof(Elf64_Ehdr),
                    0,
                    sizeof(Elf64_Ehdr),
                    0,
                    0,
                    sizeof(Elf64_Shdr),
                    SectionCount,
                    Names};
  OS << bytesOf(Header) << bytesOf(Sections) << Table << Strings;
  OS.write_zeros(Sections[Data].sh_offset - NamesAt - Strings.size());
  Contents([&](StringRef Piece) { OS << Piece; });
}

void writeWeightsObject(StringRef Symbol, int64_t Size,
                        const codegen::WeightStream &Weights, raw_ostream &OS) {
  writeObject(WeightsSection, /*IsCode=*/false, Symbol, Size, Weights, OS);
}

std::string weightsAssembly(StringRef Symbol, StringRef DataFile) {
  return text("\t.section\t{0},\"a\",@progbits\n\t.balign\t{1}\n\t.globl\t{2}\n"
              "{2}:\n\t.incbin\t{3}\n",
              WeightsSection, PageSize, Symbol, quote(DataFile));
}

Expected<std::string> writeWeightsFile(StringRef Path,
                                       const codegen::WeightStream &Weights) {
  struct {
    std::array<char, 8> Magic{};
    uint64_t Version = 1;
    uint64_t Size = 0;
    uint64_t Reserved = 0;
    llvm::BLAKE3Result<> Hash{};
  } Header;
  static_assert(sizeof Header == WeightsHeaderBytes);
  llvm::copy(WeightsMagic, Header.Magic.begin());
  TC_CHECK(writeFile(Path, [&](raw_ostream &OS) {
    llvm::BLAKE3 Hasher;
    OS << bytesOf(Header);
    Weights([&](StringRef Piece) {
      Hasher.update(Piece);
      Header.Size += Piece.size();
      OS << Piece;
    });
    Header.Hash = Hasher.final();
    static_cast<llvm::raw_fd_ostream &>(OS).pwrite(
        reinterpret_cast<const char *>(&Header), sizeof Header, 0);
  }));
  return bytesOf(Header).str();
}

} // namespace tensorc::link
