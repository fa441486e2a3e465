// One unit of the corpus's clang++ file. Each has types of its own, so most of its templates
// stay; the linker discards the rest as duplicates, as in any C++ program.
#include <algorithm>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <regex>
#include <set>
#include <sstream>
#include <unordered_map>
#include <variant>

namespace UNIT
{

struct Traits : std::regex_traits<char> {
};

template <int Kind> struct Record {
    std::string name;
    std::variant<long, double, std::string> value;
    std::vector<std::shared_ptr<Record>> links;

    bool operator<(const Record &other) const
    {
        return std::tie(name, value) < std::tie(other.name, other.value);
    }
};

template <int Kind> std::string summarize(const std::vector<std::string> &words)
{
    std::deque<Record<Kind>> queue;
    std::unordered_map<std::string, std::set<Record<Kind>>> groups;
    std::map<Record<Kind>, std::function<void(std::ostream &)>> printers;
    for (const auto &word : words) {
        queue.push_back({word, word, {std::make_shared<Record<Kind>>()}});
        groups[word].insert(queue.front());
    }
    std::stable_sort(queue.begin(), queue.end());
    for (const auto &record : queue) {
        printers[record] = [record](std::ostream &out) {
            std::visit([&](const auto &value) { out << value; }, record.value);
        };
    }

    std::ostringstream out;
    for (const auto &[record, print] : printers) {
        print(out << groups[record.name].size());
    }
    return out.str();
}

std::string run(std::vector<std::string> words, const std::string &pattern)
{
    std::basic_regex<char, Traits> wanted(pattern);
    auto is_unwanted = [&](const std::string &word) { return !std::regex_search(word, wanted); };
    words.erase(std::remove_if(words.begin(), words.end(), is_unwanted), words.end());
    auto later = std::async([&] { return summarize<1>(words); });
    return summarize<2>(words) + later.get();
}

} // namespace UNIT
