"""Model-written texts: `CALIBRATION` sets int8's ranges, and `PROBE` is compared with fp32."""

_TEXTS = """\
The film is a warm, funny portrait of a family that cannot stop arguing.
Two hours of noise, and not one character I cared about.
I was charged twice for the same order and nobody has answered my emails.
How do I change the address on my account?
The battery lasts all day, but the screen scratches far too easily.
It is not a bad book, exactly, though I doubt I will open it again.
Shares fell 4.2% on Tuesday after the company cut its forecast for 2031.
The committee will meet on 12 March to discuss the budget for the new bridge.
Water boils at a lower temperature on a mountain because the air is thinner.
Patients who took the drug recovered no faster than those given a placebo.
WINNER!!! Reply YES now to claim your £900 prize, 18+ only
lol ok see u at 7, dont forget the tickets :)
Absolutely wonderful.
No.
She closed the door, listened for a moment, and then ran down the stairs into the rain.
"You knew all along," he said quietly, "and you let me sign it anyway."
def mean(values): return sum(values) / len(values)
ERROR 503: upstream timed out after 30000 ms (request 7f3a-91bc)
The tenant shall return the premises in the condition in which they were received.
Whisk the eggs with the sugar, fold in the flour, and bake for twenty-five minutes.
Le service était lent, mais le repas valait vraiment l'attente.
Die Lieferung kam drei Tage zu spät und der Karton war beschädigt.
¿Puedo cancelar mi reserva sin pagar nada?
Спасибо, всё работает отлично.
这家餐厅的菜很好吃，就是有点贵。
駅までの道を教えてください。
a clumsy , overlong thriller that wastes a gifted cast .
the rare sequel that is smarter and more moving than the original .
Why does my card keep getting declined when there is money in the account?
Thank you so much, you have made my whole week! 😀
The visitors scored twice in the last ten minutes to win the cup for the first time.
Heavy snow is expected overnight, and drivers are advised to stay off the roads.
I am furious. This is the third time that the engineer has failed to turn up.
The room was clean and the staff were polite, but we hardly slept for the traffic.
A young detective returns to her home town to find out who killed her brother.
The river rises in the northern hills and flows for 340 kilometres to the sea.
Could be better, could be worse.
What a surprise: another update that breaks everything.
We prove that the algorithm converges for any convex function with bounded gradients.
Please find attached the minutes of yesterday's call, and let me know if I missed anything.
My daughter loves it and has played with nothing else since her birthday.
Cheap plastic, missing screws, useless instructions. Avoid.
In 1848 a wave of revolutions spread across the continent, and most had failed within a year.
Is it safe to take these tablets with alcohol?
The acting is superb even when the script has nothing to say.
I miss him every day, and the house is so quiet now.
Turn left at the lights, then take the second exit towards the harbour.
Critics of the law say that it will raise rents; its supporters say the opposite.
""".splitlines()

# Every other text, and one long passage made of the first twelve of those.
CALIBRATION = (*_TEXTS[::2], " ".join(_TEXTS[:24:2]))
PROBE = (*_TEXTS[1::2], " ".join(_TEXTS[1:24:2]))
