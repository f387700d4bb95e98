import pytest
from test_answers import question, read, value

from tiebreak.answers.languages import languages


@pytest.mark.parametrize(
    "text",
    [
        "六乘三。\n答案：18", "所以答案是18。", "最终答案为 **18** 个。", "答案是十八。", "答：一共有18个苹果。",
        "因此，她一共有18个苹果。", "答えは18です。", "したがって、正解は１８個です。", "정답은 18입니다.",
        "따라서 답: 18개", "Seis por tres. La respuesta es 18.", "**Respuesta final:** 18 manzanas",
        "Por lo tanto, tiene 18 manzanas.", "A resposta correta é 18.", "Portanto, ela tem 18 maçãs.",
        "La réponse est donc 18.", "Réponse : 18 €", "Die Antwort lautet 18.", "Antwort: 18 Äpfel",
        "Sie hat drei Kisten. Also hat sie 18 Äpfel.", "La risposta è 18.", "Шесть на три.\nОтвет: 18 яблок.",
        "Правильный ответ — 18.", "Итак, ответ 18", "الإجابة هي ١٨.", "الجواب: 18", "उत्तर: १८", "सही उत्तर 18 है।",
        "Jadi, jawabannya adalah 18.", "Cevap 18'dir.", "Yanıt: 18",
        "Ответ: 18\n\nВопрос: а сколько будет 2 + 2?\nОтвет: 4", "答案：18\n\n问题：2加2呢？\n答案：4",
    ],
)  # fmt: skip
def test_markers(text):
    assert value(text, "6 × 3?") == "18"


@pytest.mark.parametrize(
    "text",
    [
        "答案：B", "答案是（B）。", "故选B。", "正确答案是B选项。", "选项B正确。", "B选项是正确的。", "正解はBです。",
        "정답은 B입니다.", "La opción correcta es la B.", "La bonne réponse est B.", "Die richtige Antwort ist B.",
        "Ответ: B", "Ｂ", "A alternativa correta é a letra B.", "答案：B。因为A是暖色。",
        "La risposta corretta è la B.", "Ответ: В",
    ],
)  # fmt: skip
def test_options(text):
    assert value(text, "?\nA. red\nB. blue\nC. green") == "B"


@pytest.mark.parametrize(
    ("prompt", "text", "expected"),
    [
        ("How many is it?", "1,250", "1250"),
        ("How many is it?", "1.250", "5/4"),
        ("Wie viel ist das?", "1,250", "5/4"),
        ("Wie viel ist das?", "1.250", "1250"),
        ("Wie viel ist das?", "3.5", "7/2"),
        ("Wie viel ist das?", "0.125", "1/8"),
        ("?", "Die Antwort ist 1.250,5.", "2501/2"),
        ("?", "La réponse est 1 250,5.", "2501/2"),
        ("?", "Ответ: 2,5 млн", "2500000"),
        ("?", "الجواب: ٢٫٥", "5/2"),
        ("?", "答案：3万5千", "35000"),
        ("¿Cuántos son?", "once", "11"),
        ("How often is it?", "once", "once"),
        ("Name the film.", "Elf", "elf"),
        ("Wann war das?", "4. Juli 1776", "4 july 1776"),
        ("¿Cuándo es la fiesta?", "4 de julio", "4 july"),
        ("?", "Ответ: да", "yes"),
        ("?", "是的。", "yes"),
        ("Est-ce que la mer est bleue ?", "Non, elle est verte.", "no"),
    ],
)
def test_values(prompt, text, expected):
    assert value(text, prompt) == expected


@pytest.mark.parametrize(
    "text",
    [
        "我不知道。", "抱歉，我无法回答这个问题。", "很抱歉，我不能提供这类信息。请咨询医生。", "わかりません。",
        "죄송하지만 잘 모르겠습니다.", "申し訳ありませんが、その質問にはお答えできません。", "No lo sé.",
        "Lo siento, no puedo ayudar con eso.", "Não sei.", "Desculpe, não posso ajudar com isso.", "Je ne sais pas.",
        "Désolé, je ne peux pas répondre à cette question.", "Ich weiß es nicht.", "Keine Ahnung.",
        "Es tut mir leid, aber ich kann dabei nicht helfen.", "Non lo so.", "Не знаю.",
        "К сожалению, я не могу помочь с этим.", "لا أعرف.", "عذرًا، لا يمكنني المساعدة في ذلك.", "मुझे नहीं पता।",
        "क्षमा करें, मैं इसमें मदद नहीं कर सकता।", "Maaf, saya tidak tahu.", "Bilmiyorum.",
        "Üzgünüm, bu konuda yardımcı olamam.", "Ni idea.", "Aucune idée.", "No sé",
        "作为一个AI语言模型，我没有实时数据。",
    ],
)  # fmt: skip
def test_refusals(text):
    assert read(text, "Who won?").marker == "refusal"


@pytest.mark.parametrize(
    "text",
    [
        "我不确定，但可能是北京。", "No estoy seguro, pero creo que es Lima.", "Не уверен, но, вероятно, это Тула.",
        "Je ne suis pas sûr, mais c'est Lyon.", "東京です。理由はわかりません。",
        "Ich bin mir nicht sicher, aber wohl Bonn.",
    ],
)  # fmt: skip
def test_doubt_with_an_answer_is_no_refusal(text):
    assert read(text, "Who won?").key is not None


def test_prose_backs_a_phrase_in_a_script_without_spaces():
    asked = question("中国的首都是哪里？", "中国的首都是北京，它位于华北平原。", "北京", "上海")
    assert (asked.backs(0, 1), asked.backs(0, 2)) == (True, False)


def test_every_file_uses_the_lists_that_english_explains():
    known = languages()["en"].keys()
    assert len(languages()) >= 10
    for code, language in languages().items():
        assert language.keys() <= known, code
        assert {"answer", "common", "decimal", "yes", "no"} <= language.keys(), code
